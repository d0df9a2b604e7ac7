apiVersion: storage.k8s.io/v1
kind: CSIDriver
{{ include "lustre-agent.clusterMetadata" (list . "lustre-agent.io") }}
  annotations:
    # Without this object a restarted kubelet waits for running pods' volumes to be attached.
    {{- include "lustre-agent.keep" . | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: None
  seLinuxMount: false
  requiresRepublish: false
  volumeLifecycleModes: [Persistent]
{{- if .Values.controller.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lustre-agent.clusterMetadata" (list . "lustre-agent-volumes") }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # To name the pods that a removal waits for.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # A request for a directory reaches a node as an annotation.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
{{ include "lustre-agent.bindController" (list . "lustre-agent-volumes") }}
{{- end }}
