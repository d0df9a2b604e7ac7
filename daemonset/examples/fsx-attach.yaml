# A file system made by Terraform or the console. The controller looks up the rest, and never changes it.
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata:
  name: datasets
spec:
  fsx:
    fileSystemId: fs-0123456789abcdef0
  mountRoot: /mnt/lustre/datasets
  mountOptions: [flock, noatime]
  # The default, Label, ties its volumes to a node label that autoscalers cannot foresee, so they would add no node.
  scheduling: None
  namespaces:
    default: {modes: [ReadWriteMany]}
---
# What AWS recommends for each node's cores and memory.
apiVersion: lustre-agent.io/v1
kind: LustreClientConfig
metadata:
  name: fsx
spec:
  profile: FSx
