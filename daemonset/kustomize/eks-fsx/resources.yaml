# Generated from the Helm chart by `make generate`. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: lustre-agent
    app.kubernetes.io/version: 0.1.0
  name: lustre-agent-fsx
  namespace: lustre-agent
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: lustre-agent
    app.kubernetes.io/version: 0.1.0
  name: lustre-agent-fsx
  namespace: lustre-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lustre-agent-fsx
subjects:
- kind: ServiceAccount
  name: lustre-agent-controller
  namespace: lustre-agent
