{{- range $kind, $specs := dict "LustreFileSystem" .Values.fileSystems "LustreClientConfig" .Values.clientConfigs }}
{{- range $name, $spec := $specs }}
---
apiVersion: lustre-agent.io/v1
kind: {{ $kind }}
{{ include "lustre-agent.clusterMetadata" (list $ $name) }}
  annotations:
    # Deleting it would unmount, and uninstalling must not.
    {{- include "lustre-agent.keep" $ | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
