# The quickstart with no public catalog. Unlike the other overlays, it tells the daemon nothing of any registry.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../../deploy/quickstart/olm.yaml
patches:
  - patch: |
      $patch: delete
      apiVersion: operators.coreos.com/v1alpha1
      kind: CatalogSource
      metadata: {name: operatorhubio-catalog, namespace: olm}
