apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: /etc/kubernetes/kubelet.crt
tlsPrivateKeyFile: /etc/kubernetes/kubelet.key
authentication:
  x509: {clientCAFile: /etc/kubernetes/ca.crt}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The rest spares the emulated CPU, and keeps a slow node from evicting pods or images.
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
cpuCFSQuota: false
runtimeRequestTimeout: 10m
nodeLeaseDurationSeconds: 240
volumeStatsAggPeriod: 1m
imageGCHighThresholdPercent: 100
imageGCLowThresholdPercent: 99
evictionHard: {memory.available: 20Mi}
crashLoopBackOff: {maxContainerRestartPeriod: 5s}
featureGates: {KubeletCrashLoopBackOffMax: true}
