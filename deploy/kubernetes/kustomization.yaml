apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml]
labels:
  - pairs: {app.kubernetes.io/name: sensor-monitor}
    includeSelectors: true
# The map's name holds a hash of the file, so a changed config rolls the pods.
configMapGenerator:
  - name: sensor-monitor
    files: [monitor.yaml]
images:
  - name: sensor-monitor # Add newName, for where you pushed it.
    newTag: 0.1.0
