# A Job that reads a shared data set, which it cannot change, and writes checkpoints to a directory of its own.
# It needs no admission. The directory datasets must exist.
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata:
  name: ml
spec:
  source: 10.0.0.1@tcp:/scratch
  mountRoot: /mnt/lustre/ml
  namespaces:
    training: {modes: [ReadOnlyMany], subdirectory: datasets, claimName: datasets}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: checkpoints
provisioner: lustre-agent.io
reclaimPolicy: Delete
allowVolumeExpansion: true
parameters:
  fileSystem: ml
  basePath: checkpoints
  namespaces: training
---
apiVersion: v1
kind: Namespace
metadata:
  name: training
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # The owner of the namespace's new directories.
    lustre-agent.io/uid: "1300"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
  namespace: training
spec:
  storageClassName: checkpoints
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: training
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1300
        runAsGroup: 1300
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: busybox
          command: [sh, -ec, 'cat /data/* | sha256sum > /checkpoints/epoch-1']
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: datasets}
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
