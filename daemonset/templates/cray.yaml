{{- if and .Values.controller.enabled .Values.cray.namespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lustre-agent.clusterMetadata" (list . "lustre-agent-cray") }}
rules:
  # Cluster-wide, since a trusted namespace may not exist yet. Only the trusted ones are read.
  - apiGroups: [lus.cray.hpe.com]
    resources: [lustrefilesystems]
    verbs: [list]
  - apiGroups: [lustre-agent.io]
    resources: [lustrefilesystems]
    verbs: [create, delete]
---
{{ include "lustre-agent.bindController" (list . "lustre-agent-cray") }}
{{- end }}
