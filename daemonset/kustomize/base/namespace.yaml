apiVersion: v1
kind: Namespace
metadata:
  name: lustre-agent
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
  annotations:
    # OpenShift's default node selector would keep the agent off some nodes.
    openshift.io/node-selector: ""
