{{- if .Values.controller.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lustre-agent.clusterMetadata" (list . "lustre-agent-fsx") }}
rules:
  # While FSx is off, these are enough to tell a claim so.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  {{- if .Values.fsx.enabled }}
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [lustre-agent.io]
    resources: [lustrefilesystems]
    verbs: [create, delete]
  # Its UID marks the cluster's file systems.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- end }}
---
{{ include "lustre-agent.bindController" (list . "lustre-agent-fsx") }}
{{- if .Values.fsx.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lustre-agent.metadata" (list . "lustre-agent-fsx") }}
rules:
  # One for each file system that is being created.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
---
{{ include "lustre-agent.bindController" (list . "lustre-agent-fsx" "Role") }}
{{- end }}
{{- end }}
