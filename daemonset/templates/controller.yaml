{{- if .Values.controller.enabled }}
apiVersion: apps/v1
kind: Deployment
{{ include "lustre-agent.metadata" (list . "lustre-agent-controller") }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "lustre-agent.controllerSelectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "lustre-agent.controllerSelectorLabels" . | fromYaml) .Values.controller.podLabels | toYaml | nindent 8 }}
      {{- with .Values.controller.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: lustre-agent-controller
      {{- include "lustre-agent.placement" (list . .Values.controller) | nindent 6 }}
      affinity:
        {{- with .Values.controller.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "lustre-agent.controllerSelectorLabels" . | nindent 20 }}
        {{- end }}
      # No UID is named: the image has one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "lustre-agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/lustre-agent-controller]
          args:
            - --health-listen=:9989
            - --metrics-listen=:9990
            {{- if .Values.fsx.enabled }}
            - --fsx
            - {{ printf "--fsx-region=%s" .Values.fsx.region | quote }}
            - {{ printf "--fsx-cluster-id=%s" .Values.fsx.clusterId | quote }}
            - {{ printf "--fsx-mount-root=%s" .Values.fsx.mountRoot | quote }}
            {{- end }}
            - --admission-listen=:9443
            - --admission-strict-groups={{ .Values.admission.strictGroups }}
            {{- if ne .Values.admission.issuer "self" }}
            - --admission-certificate-secret=lustre-agent-webhook-tls
            {{- end }}
            {{- with .Values.cray.namespaces }}
            - --cray-namespaces={{ join "," . }}
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "lustre-agent.env" .Values.controller | nindent 12 }}
          ports:
            - {name: health, containerPort: 9989}
            - {name: metrics, containerPort: 9990}
            - {name: webhook, containerPort: 9443}
          # Admission fails closed, so keep answering until the Service has dropped this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lustre-agent.metadata" (list . "lustre-agent-controller") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lustre-agent.controllerSelectorLabels" . | nindent 6 }}
{{- end }}
