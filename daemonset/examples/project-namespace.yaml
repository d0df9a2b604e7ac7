# A project that sees only its own directory, and only under its own UID.
# The directory projects/genomics must exist, and belong to that UID.
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata:
  name: projects
spec:
  source: 10.0.0.1@tcp:/work
  mountRoot: /mnt/lustre/projects
  # No namespace gets a volume unless admission enforces its UID.
  identity: Namespace
  namespaces:
    genomics:
      modes: [ReadWriteMany, ReadOnlyMany]
      subdirectory: projects/genomics
      mountPath: /project
      env: PROJECT
---
apiVersion: v1
kind: Namespace
metadata:
  name: genomics
  labels:
    lustre-agent.io/inject: "true"
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    lustre-agent.io/uid: "1500"
    lustre-agent.io/gid: "1500"
    lustre-agent.io/groups: "2000"
---
apiVersion: v1
kind: Pod
metadata:
  name: align
  namespace: genomics
  labels:
    lustre-agent.io/mount: "true"
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: align
      image: busybox
      command: [sh, -ec, 'id | tee "$PROJECT/result"']
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
