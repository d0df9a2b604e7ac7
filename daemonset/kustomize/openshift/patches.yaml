# Generated from the Helm chart by `make generate`. Do not edit.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lustre-agent
  namespace: lustre-agent
spec:
  template:
    metadata:
      annotations:
        openshift.io/required-scc: privileged
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/worker
                operator: Exists
            - matchExpressions:
              - key: lustre-agent.io/ready
                operator: Exists
