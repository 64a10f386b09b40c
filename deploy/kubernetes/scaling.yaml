# The store survives the absence of one node.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickmesh
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tickmesh}
---
# A StatefulSet loses its highest pods first, so the store's three always stay. After `tickmesh store --add`, raise minReplicas.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tickmesh
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: tickmesh}
  minReplicas: 3
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        # A node is full at 60% of its cores, and two must have room for the matches of a third.
        target: {type: Utilization, averageUtilization: 40}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
