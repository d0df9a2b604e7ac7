# Generated from the Helm chart by `make generate`. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lustre-agent-fsx
rules:
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims/status
  verbs:
  - patch
- apiGroups:
  - lustre-agent.io
  resources:
  - lustrefilesystems
  verbs:
  - create
  - delete
- apiGroups:
  - ""
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - get
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lustre-agent-controller
  namespace: lustre-agent
spec:
  template:
    spec:
      containers:
      - args:
        - --health-listen=:9989
        - --metrics-listen=:9990
        - --fsx
        - --fsx-region=
        - --fsx-cluster-id=
        - --fsx-mount-root=/mnt/lustre-volumes
        - --admission-listen=:9443
        - --admission-strict-groups=auto
        command:
        - /lustre-agent-controller
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: localhost/lustre-agent:0.1.0
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            sleep:
              seconds: 3
        livenessProbe:
          failureThreshold: 4
          httpGet:
            path: /healthz
            port: 9989
          periodSeconds: 30
          timeoutSeconds: 10
        name: controller
        ports:
        - containerPort: 9989
          name: health
        - containerPort: 9990
          name: metrics
        - containerPort: 9443
          name: webhook
        readinessProbe:
          httpGet:
            path: /readyz
            port: 9989
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 20m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
