# Each claim of this class gets a new file system that shows the bucket. Deleting the claim deletes the file system.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fsx
provisioner: lustre-agent.io
parameters:
  # Whoever may use the class can read the bucket, so say who. Without this, all may.
  # namespaces: team-a, team-b
  subnetId: subnet-0123456789abcdef0
  securityGroupIds: sg-0123456789abcdef0
  deploymentType: PERSISTENT_2
  perUnitStorageThroughput: "250"
  s3ImportPath: s3://example-training-data
  autoImportPolicy: NEW_CHANGED
  # Write new and changed files back to the bucket before the file system is deleted.
  # exportBeforeDelete: "true"
mountOptions: [flock, noatime]
allowVolumeExpansion: true
reclaimPolicy: Delete
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: training-data
spec:
  storageClassName: fsx
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1200Gi}
