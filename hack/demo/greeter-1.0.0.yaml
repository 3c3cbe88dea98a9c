# The operator that the demo installs.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter
  annotations:
    capabilities: Basic Install
    categories: Developer Tools
    description: Greets visitors.
spec:
  displayName: Greeter
  description: Greets visitors. It is a sample, and its image does not exist.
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
  name: greetings.greeter.example.com
spec:
  group: greeter.example.com
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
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
                message: {type: string, description: What visitors are told.}
---
apiVersion: greeter.example.com/v1
kind: Greeting
metadata: {name: example}
spec: {message: Hello}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      serviceAccountName: greeter
      containers:
        - name: manager
          image: example.com/greeter:1.0.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: greeter}
rules:
  - {apiGroups: [greeter.example.com], resources: [greetings], verbs: [get, list, watch]}
