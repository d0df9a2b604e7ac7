{{/*
The agent's affinity. On OpenShift, where the control plane has no modules, it is narrowed to the workers,
unless the user has chosen the nodes: with a nodeSelector, or with other terms than those of values.yaml.
*/}}
{{- define "lustre-agent.agentAffinity" -}}
{{- $affinity := deepCopy (.Values.agent.affinity | default dict) }}
{{- $required := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" dict $affinity }}
{{- $notFargate := dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate") }}
{{- $default := dict "nodeSelectorTerms" (list (dict "matchExpressions" (list $notFargate))) }}
{{- $chosen := or .Values.agent.nodeSelector (ne (toJson $required) (toJson $default)) }}
{{- if and (eq (include "lustre-agent.platform" .) "openshift") (not $chosen) }}
{{- $_ := set $required "nodeSelectorTerms" (include "lustre-agent.openShiftNodes" . | fromYamlArray) }}
{{- end }}
{{- with $affinity }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "lustre-agent.openShiftNodes" -}}
# A control plane node that takes ordinary pods has this label too.
- matchExpressions: [{key: node-role.kubernetes.io/worker, operator: Exists}]
# A node whose agent has reported may have mounts, so it keeps the agent.
- matchExpressions: [{key: lustre-agent.io/ready, operator: Exists}]
{{- end }}

{{/* The controller's affinity. Replicas prefer different nodes, and on the host's network they need them. */}}
{{- define "lustre-agent.controllerAffinity" -}}
{{- $replicas := dict "matchLabels" (include "lustre-agent.controllerSelectorLabels" . | fromYaml) }}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $replicas }}
{{- $preferred := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $apart)) }}
{{- $affinity := deepCopy (.Values.controller.affinity | default (dict "podAntiAffinity" $preferred)) }}
{{- if .Values.controller.hostNetwork }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $anti := $affinity.podAntiAffinity | default dict }}
{{- $_ := set $anti $required (append (get $anti $required | default list) $apart) }}
{{- $_ := set $affinity "podAntiAffinity" $anti }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}
