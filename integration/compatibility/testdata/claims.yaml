# Every release since the first must be able to serve these.
apiVersion: v1
kind: Node
metadata: {name: node}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: directories}
provisioner: lustre-agent.io
parameters: {fileSystem: scratch}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fsx}
provisioner: lustre-agent.io
parameters: {subnetId: subnet-0123456789abcdef0, securityGroupIds: sg-0123456789abcdef0, deploymentType: SCRATCH_2}
mountOptions: [flock, noatime]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: directory}
spec: {storageClassName: directories, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: delivered}
spec: {storageClassName: fsx, accessModes: [ReadWriteMany], resources: {requests: {storage: 1200Gi}}}
