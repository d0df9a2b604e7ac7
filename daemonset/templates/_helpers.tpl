{{/* Object names are fixed: a node can have only one agent, so a cluster has only one release. */}}

{{- define "lustre-agent.labels" -}}
app.kubernetes.io/name: lustre-agent
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "lustre-agent.nodeSelectorLabels" -}}
app.kubernetes.io/name: lustre-agent
app.kubernetes.io/component: node
{{- end }}

{{- define "lustre-agent.controllerSelectorLabels" -}}
app.kubernetes.io/name: lustre-agent
app.kubernetes.io/component: controller
{{- end }}

{{/* The metadata of a cluster-scoped object. Takes (list $ NAME). */}}
{{- define "lustre-agent.clusterMetadata" -}}
metadata:
  name: {{ index . 1 | quote }}
  labels:
    {{- include "lustre-agent.labels" (index . 0) | nindent 4 }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes (list $ NAME). */}}
{{- define "lustre-agent.metadata" -}}
metadata:
  name: {{ index . 1 | quote }}
  namespace: {{ (index . 0).Release.Namespace | quote }}
  labels:
    {{- include "lustre-agent.labels" (index . 0) | nindent 4 }}
{{- end }}

{{/* Annotations that keep Helm, Argo CD and Flux from deleting an object. The CRDs have the last two as well. */}}
{{- define "lustre-agent.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{/* Binds a role to a service account. Takes (list $ ROLE KIND ACCOUNT). */}}
{{- define "lustre-agent.binding" -}}
{{- $root := index . 0 }}{{ $role := index . 1 }}{{ $kind := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include (eq $kind "Role" | ternary "lustre-agent.metadata" "lustre-agent.clusterMetadata") (list $root $role) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 3 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* These two take (list $ CLUSTERROLE), or (list $ ROLE "Role"). */}}
{{- define "lustre-agent.bindNode" -}}
{{ include "lustre-agent.binding" (list (first .) (index . 1) (index (append . "ClusterRole") 2) "lustre-agent") }}
{{- end }}

{{- define "lustre-agent.bindController" -}}
{{ include "lustre-agent.binding" (list (first .) (index . 1) (index (append . "ClusterRole") 2) "lustre-agent-controller") }}
{{- end }}

{{- define "lustre-agent.platform" -}}
{{- if ne .Values.platform "auto" }}{{ .Values.platform }}
{{- else if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}openshift
{{- else if contains "-eks-" .Capabilities.KubeVersion.Version }}eks
{{- else }}kubernetes
{{- end }}
{{- end }}

{{- define "lustre-agent.image" -}}
{{- with .Values.image }}{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}{{ end }}
{{- end }}

{{/* The Secret that holds the agents' certificate, or nothing. */}}
{{- define "lustre-agent.metricsCertificate" -}}
{{- with .Values.metrics.tls }}{{ .secretName | default (ternary "lustre-agent-metrics" "" .openshiftServiceCA) }}{{ end }}
{{- end }}

{{/* The keys of the start-up taint, as a list in both YAML and CEL. */}}
{{- define "lustre-agent.startupTaints" -}}
['lustre-agent.io/not-ready', 'startup-taint.cluster-autoscaler.kubernetes.io/lustre-agent']
{{- end }}

{{/* The controller's ports by name. `helm upgrade --reuse-values` from a chart without controller.ports gives none. */}}
{{- define "lustre-agent.controllerPorts" -}}
{{ merge (dict) (.Values.controller.ports | default dict) (dict "health" 9989 "metrics" 9990 "webhook" 9443) | toYaml }}
{{- end }}

{{/*
Names the ports of a pod on the host's network, for monitors. Takes (list $ VALUES PORTS), with PORTS by name.

On that network every declared port becomes a hostPort, and the scheduler preempts a pod that has the same one.
It does not count the ports of an init container that runs to its end, while Prometheus does discover them.
*/}}
{{- define "lustre-agent.hostPortNames" -}}
initContainers:
  # It only names the ports. On the main container they would let the scheduler preempt a pod that has one of them.
  - name: ports
    image: {{ include "lustre-agent.image" (first .) | quote }}
    imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
    args: [version]
    ports:
      {{- range $name, $port := index . 2 }}
      - {name: {{ $name }}, containerPort: {{ $port }}}
      {{- end }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    # The same as the main container's, so that the pod's requests and its QoS class are that container's.
    resources:
      {{- toYaml (index . 1).resources | nindent 6 }}
{{- end }}

{{/* What both pod specs share. Takes (list $ VALUES), with the values of the agent or the controller. */}}
{{- define "lustre-agent.placement" -}}
{{- $values := index . 1 -}}
priorityClassName: {{ $values.priorityClassName | quote }}
# Cluster DNS may itself be waiting behind the start-up taint.
dnsPolicy: Default
enableServiceLinks: false
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toYaml | nindent 2 }}
tolerations:
  {{- range include "lustre-agent.startupTaints" . | fromYamlArray }}
  - {key: {{ . }}, operator: Exists}
  {{- end }}
  {{- with $values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "lustre-agent.env" -}}
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
{{- with .env }}
{{ toYaml . }}
{{- end }}
{{- end }}
