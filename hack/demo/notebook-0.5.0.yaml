# An operator that the demo leaves for you to install in the console.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: notebook
  annotations:
    capabilities: Basic Install
    categories: Developer Tools
    description: Runs shared notebooks.
spec:
  displayName: Notebook
  description: Runs shared notebooks. It is a sample, and its image does not exist.
  keywords: [sample]
  provider: {name: Example}
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
    - {type: AllNamespaces, supported: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notebooks.notebook.example.com
spec:
  group: notebook.example.com
  scope: Namespaced
  names: {kind: Notebook, plural: notebooks}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer, minimum: 1, description: How many servers to run.}
---
apiVersion: notebook.example.com/v1
kind: Notebook
metadata: {name: example}
spec: {replicas: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook}
spec:
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      serviceAccountName: notebook
      containers:
        - name: manager
          image: example.com/notebook:0.5.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: notebook}
rules:
  - {apiGroups: [notebook.example.com], resources: [notebooks], verbs: [get, list, watch]}
