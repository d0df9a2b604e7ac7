{{- $monitoring := .Values.monitoring }}
{{- $enabled := toString $monitoring.enabled }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")) }}
{{- $certificate := include "lustre-agent.metricsCertificate" . }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "lustre-agent.metadata" (list . "lustre-agent") }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "lustre-agent.nodeSelectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - interval: {{ $monitoring.interval }}
      # The alerts and dashboards rely on these two labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: lustre-agent}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # The port is named by an init container, but it is this one that answers.
        - {action: replace, targetLabel: container, replacement: agent}
      {{- if $certificate }}
      port: https
      scheme: https
      tlsConfig:
        serverName: {{ .Values.metrics.tls.serverName | default (printf "lustre-agent-metrics.%s.svc" .Release.Namespace) | quote }}
        ca:
          {{- if .Values.metrics.tls.openshiftServiceCA }}
          configMap: {name: openshift-service-ca.crt, key: service-ca.crt}
          {{- else }}
          secret: {name: {{ quote $certificate }}, key: ca.crt}
          {{- end }}
      {{- else }}
      port: http
      {{- end }}
      {{- with .Values.metrics.tokenSecretName }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
{{- if .Values.controller.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "lustre-agent.metadata" (list . "lustre-agent-controller") }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "lustre-agent.controllerSelectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - interval: {{ $monitoring.interval }}
      port: metrics
      # A job of its own, or the alerts would take a controller for an agent.
      relabelings:
        - {action: replace, targetLabel: job, replacement: lustre-agent-controller}
        - {action: replace, targetLabel: container, replacement: controller}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "lustre-agent.metadata" (list . "lustre-agent") }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
{{ include "lustre-agent.metadata" (list . "lustre-agent-dashboards") }}
    {{- with $monitoring.dashboardLabels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{- (.Files.Glob "monitoring/*.json").AsConfig | nindent 2 }}
{{- end }}
