# Resolves to every pod, ready or not, since they must meet before they can be ready.
apiVersion: v1
kind: Service
metadata:
  name: tickmesh-gossip
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tickmesh}
  ports:
    - {name: gossip, port: 7946, targetPort: gossip}
---
# For backends and commands.
apiVersion: v1
kind: Service
metadata:
  name: tickmesh-nats
spec:
  selector: {app.kubernetes.io/name: tickmesh}
  ports:
    - {name: nats, port: 4222, targetPort: nats}
