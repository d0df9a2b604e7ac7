{{- if and .Values.controller.enabled (eq (include "lustre-agent.platform" .) "openshift") }}
# Like restricted-v2, but with a site's own UIDs and groups, which lie outside the namespace's ranges.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
{{ include "lustre-agent.clusterMetadata" (list . "lustre-agent-site-uid") }}
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
allowedCapabilities: [NET_BIND_SERVICE]
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
priority: 0
readOnlyRootFilesystem: false
runAsUser: {type: MustRunAsNonRoot}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seLinuxContext: {type: MustRunAs}
seccompProfiles: [runtime/default]
volumes: [configMap, csi, downwardAPI, emptyDir, ephemeral, persistentVolumeClaim, projected, secret]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lustre-agent.clusterMetadata" (list . "lustre-agent-site-uid") }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [lustre-agent-site-uid]
    verbs: [use]
{{- range .Values.admission.siteUIDNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lustre-agent-site-uid
  namespace: {{ quote . }}
  labels:
    {{- include "lustre-agent.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lustre-agent-site-uid}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ printf "system:serviceaccounts:%s" . | quote }}}
{{- end }}
{{- end }}
