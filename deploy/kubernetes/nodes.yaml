# The first three pods hold the embedded store. Any further ones only run matches and serve players.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tickmesh
spec:
  # There is no `replicas`: that is the autoscaler's, and applying this file again must not undo it.
  serviceName: tickmesh-gossip
  # No pod is ready before three have met.
  podManagementPolicy: Parallel
  # With that policy, a rolling update would stop a pod of the store while another is down. The script `update`,
  # beside this file, replaces the pods within the disruption budget.
  updateStrategy: {type: OnDelete}
  # Lets a pod's copy of the store catch up before an update stops the next.
  minReadySeconds: 15
  selector:
    matchLabels: {app.kubernetes.io/name: tickmesh}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickmesh}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7451"}
    spec:
      # SIGTERM drains the node. This is longer than TICKMESH_DRAIN_TIMEOUT.
      terminationGracePeriodSeconds: 660
      # A Service named tickmesh-* would add TICKMESH_* variables of its own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tickmesh}
      containers:
        - name: tickmesh
          image: tickmesh
          args: [serve]
          env:
            - {name: TICKMESH_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # These are empty, and so unset, where Kubernetes does not copy the machine's labels to the pod.
            - {name: TICKMESH_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
            - {name: TICKMESH_REGION, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/region']"}}}
            - {name: TICKMESH_ADVERTISE, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: TICKMESH_PUBLIC_ADDR, value: "$(HOST_IP):7450"}
            - {name: TICKMESH_BIND, value: 0.0.0.0}
            - {name: TICKMESH_JOIN, value: tickmesh-gossip}
            - {name: TICKMESH_EXPECT, value: "3"}
            - {name: TICKMESH_DATA, value: /data/store}
            - {name: TICKMESH_MAX_STORE, value: 4GiB}
            - {name: TICKMESH_SECRET_FILE, value: /etc/tickmesh/secret}
            - {name: TICKMESH_DRAIN_TIMEOUT, value: 10m}
            - {name: TICKMESH_LOG_FORMAT, value: json}
          ports:
            # A token names one node, so players cannot come through a Service. The hostPort also
            # keeps pods on machines of their own.
            - {name: players, containerPort: 7450, hostPort: 7450, protocol: UDP}
            - {name: http, containerPort: 7451}
            - {name: gossip, containerPort: 7946}
            - {name: nats, containerPort: 4222}
            - {name: routes, containerPort: 6222}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 2
          resources:
            # No limit on CPU: throttling makes ticks late.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /etc/tickmesh, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: tickmesh, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
