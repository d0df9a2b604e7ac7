{{- if eq (include "lustre-agent.platform" .) "openshift" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lustre-agent.metadata" (list . "lustre-agent-scc") }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
{{ include "lustre-agent.bindNode" (list . "lustre-agent-scc" "Role") }}
{{- if and .Values.controller.enabled .Values.controller.hostNetwork }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lustre-agent.metadata" (list . "lustre-agent-controller-scc") }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [hostnetwork-v2]
    verbs: [use]
---
{{ include "lustre-agent.bindController" (list . "lustre-agent-controller-scc" "Role") }}
{{- end }}
{{- end }}
{{- if .Values.metrics.tls.openshiftServiceCA }}
{{- if .Values.metrics.tls.secretName }}
{{- fail "metrics.tls: secretName and openshiftServiceCA both give a certificate; set one" }}
{{- end }}
---
# The service CA issues certificates only for Services. This one selects no pod and carries no traffic.
apiVersion: v1
kind: Service
{{ include "lustre-agent.metadata" (list . "lustre-agent-metrics") }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: lustre-agent-metrics
spec:
  clusterIP: None
  ports:
    - {name: https, port: {{ .Values.agent.port }}}
{{- end }}
