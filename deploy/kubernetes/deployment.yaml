apiVersion: apps/v1
kind: Deployment
metadata:
  name: sensor-monitor
spec:
  replicas: 1 # Up to the number of partitions.
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: sensor-monitor
          ports:
            - {name: http, containerPort: 9464}
          envFrom:
            - secretRef: {name: sensor-monitor}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
          # On a CPU unlike the one that built the image, the kernels are compiled again.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sensor-monitor, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: local-state, mountPath: /var/lib/sensor-monitor}
      volumes:
        - name: config
          configMap: {name: sensor-monitor}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        - name: local-state # Keeps `monitor` alerts through a container restart.
          emptyDir: {sizeLimit: 16Mi}
