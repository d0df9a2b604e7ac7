apiVersion: v2
name: lustre-agent
description: Loads, configures, mounts and watches Lustre on every node, and serves it to pods
type: application
version: 0.1.0
appVersion: 0.1.0
# The admission policy needs the node's name in service account tokens.
kubeVersion: ">=1.30.0-0"
home: https://github.com/lustre-agent/lustre-agent
keywords: [lustre, fsx, storage, hpc]
