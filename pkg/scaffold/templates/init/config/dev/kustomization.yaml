# What a cluster needs for a manager on this machine: the CRDs and the webhook configurations, named as in ../default.
# `make dev` applies it, and then has `kubectl olm dev` put this machine's URL in the place of the Service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: __PROJECT__-system
namePrefix: __PROJECT__-
labels:
  - pairs:
      app.kubernetes.io/name: __PROJECT__

resources:
  - ../crd
components:
  - ../webhook

patches:
  # Only its name is needed, and its namespace may not exist.
  - target: {kind: Service}
    patch: |
      kind: Any
      metadata:
        name: any
        annotations:
          config.kubernetes.io/local-config: "true"
