# Every release since the first must be able to read this file.
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata: {name: scratch}
spec:
  source: 192.0.2.1@tcp:/testfs
  mountRoot: /mnt/lustre/scratch
  mountOptions: [flock, noatime]
  tunables: {osc.*.max_rpcs_in_flight: "32"}
  namespaces:
    default: {modes: [ReadWriteMany, ReadOnlyMany], subdirectory: projects/a, mountPath: /scratch, env: SCRATCH}
---
apiVersion: lustre-agent.io/v1
kind: LustreClientConfig
metadata: {name: all}
spec:
  tunables: {at_max: "400"}
