# $WORK and $SCRATCH on every node, and in every pod of the namespace "research" that asks for them.
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata:
  name: work
spec:
  source: 10.0.0.1@tcp:/work
  mountRoot: /mnt/lustre/work
  mountOptions: [flock]
  namespaces:
    research: {modes: [ReadWriteMany], mountPath: /work, env: WORK}
---
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata:
  name: scratch
spec:
  source: 10.0.0.1@tcp:/scratch
  mountRoot: /mnt/lustre/scratch
  mountOptions: [flock, noatime]
  namespaces:
    research: {modes: [ReadWriteMany], mountPath: /scratch, env: SCRATCH}
---
apiVersion: v1
kind: Namespace
metadata:
  name: research
  labels:
    lustre-agent.io/inject: "true"
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    lustre-agent.io/uid: "1200"
    lustre-agent.io/gid: "1200"
---
apiVersion: v1
kind: Pod
metadata:
  name: hello
  namespace: research
  labels:
    lustre-agent.io/mount: "true"
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: hello
      image: busybox
      command: [sh, -ec, 'id | tee "$SCRATCH/hello"; cp "$SCRATCH/hello" "$WORK/hello"']
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
