# Fits an install to hack/node-cluster: no public catalog, and the cluster's plain HTTP registry.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      $patch: delete
      apiVersion: operators.coreos.com/v1alpha1
      kind: CatalogSource
      metadata: {name: operatorhubio-catalog, namespace: olm}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: olm-controller-manager, namespace: olm}
      spec:
        template:
          spec:
            containers:
              - name: olm-controller-manager
                env:
                  - {name: OLM_INSECURE_REGISTRIES, value: "10.244.0.1:5000"}
