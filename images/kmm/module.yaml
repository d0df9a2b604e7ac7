# Has KMM build Lustre's modules for each kernel with the Driver Toolkit, and load them. See docs/images-kmm.md.
# Apply machine-config.yaml first. Change KIT_IMAGE, and containerImage if the cluster has no registry of its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lustre-dockerfile
  namespace: lustre-agent
data:
  dockerfile: |
    ARG DTK_AUTO
    ARG KIT_IMAGE
    ARG BASE
    FROM ${KIT_IMAGE} AS kit

    FROM ${DTK_AUTO} AS build
    ARG KERNEL_FULL_VERSION
    ARG SIGNING_KEY
    ARG SIGNING_CERTIFICATE
    COPY --from=kit /kit /kit
    RUN /kit/bundle.sh /bundle

    # KMM runs sh and cp in the image.
    FROM ${BASE}
    COPY --from=build /bundle /
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lustre-modules
  namespace: lustre-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lustre-modules-privileged
  namespace: lustre-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects:
  - {kind: ServiceAccount, name: lustre-modules, namespace: lustre-agent}
---
apiVersion: kmm.sigs.x-k8s.io/v1beta1
kind: Module
metadata:
  name: lustre
  namespace: lustre-agent
spec:
  selector:
    node-role.kubernetes.io/worker: ""
  # Every taint, as for the agent. KMM skips a node with one that is not tolerated, such as a GPU pool's or the
  # agent's own at start-up. If it comes later, as a cordon's does, KMM unloads the modules from under running jobs.
  tolerations:
    - operator: Exists
  moduleLoader:
    serviceAccountName: lustre-modules
    container:
      modprobe:
        moduleName: lustre
        # Last to first. The kernel cannot fetch these from the image when it wants them,
        # and ptlrpc wants the network driver as it starts.
        modulesLoadingOrder: [lustre, mgc, ptlrpc, ksocklnd]
      kernelMappings:
        - regexp: "^.+$"
          containerImage: image-registry.openshift-image-registry.svc:5000/lustre-agent/lustre:${KERNEL_FULL_VERSION}
          build:
            dockerfileConfigMap:
              name: lustre-dockerfile
            buildArgs:
              - {name: KIT_IMAGE, value: "registry.example.com/lustre-kit:latest"}
              - {name: BASE, value: "registry.access.redhat.com/ubi9/ubi-minimal"}
              # To sign, make a Secret with the entries key and certificate, and uncomment these.
              # - {name: SIGNING_KEY, value: /run/secrets/lustre-signing/key}
              # - {name: SIGNING_CERTIFICATE, value: /run/secrets/lustre-signing/certificate}
            # secrets:
            #   - name: lustre-signing
---
apiVersion: lustre-agent.io/v1
kind: LustreClientConfig
metadata:
  name: kmm
spec:
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/worker: ""
  modules:
    policy: Check
