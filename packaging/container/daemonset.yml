# One miner on each node that you have labelled, for all of that node's cards. docs/containers.md has the steps.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: warpick
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: warpick
  # A new pod must have run for this long before the next node gets one.
  minReadySeconds: 30
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warpick
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "4067"
    spec:
      # No node mines until it has this label.
      nodeSelector:
        warpick.example/mine: "true"
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      # A limit of nvidia.com/gpu would be one number for every node. This runtime gives each all its cards.
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: warpick
          image: registry.example/warpick:0.2.0
          args: [mine, --config, /etc/warpick/farm.toml, --watch-config, --api-bind, "0.0.0.0:4067", --no-timestamps]
          env:
            # So that ${HOSTNAME} in the file is the node's name, and not the pod's.
            - name: HOSTNAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # The time zone in which a day's energy ends.
            - name: TZ
              value: UTC
          envFrom:
            # For WARPICK_API_TOKEN, and for any other secret that the file names.
            - secretRef:
                name: warpick
                optional: true
          ports:
            - name: api
              containerPort: 4067
          # The status is answered whatever the pools and the cards do, and during a pause. So these two
          # restart only a warpick that has hung as a whole. Its own watchdog sees to all else. /health
          # is no readiness probe either: an update replaces all pods that are not ready at once.
          startupProbe:
            httpGet:
              path: /api/status
              port: api
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet:
              path: /api/status
              port: api
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 1Gi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/warpick
              readOnly: true
            - name: state
              mountPath: /var/lib/warpick
      volumes:
        - name: config
          configMap:
            name: warpick
        # The cards' numbers, their energy and a lasting pause belong to the node, and outlast its pods.
        - name: state
          hostPath:
            path: /var/lib/warpick
            type: Directory
