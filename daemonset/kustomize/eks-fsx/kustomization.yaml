# Generated from the Helm chart by `make generate`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - resources.yaml
patches:
  - path: patches.yaml
