# An operator that the demo leaves installed.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: archiver
  annotations:
    capabilities: Basic Install
    categories: Storage
    description: Backs up volumes on a schedule.
spec:
  displayName: Archiver
  description: Backs up volumes on a schedule. It is a sample, and its image does not exist.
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
  name: backups.archiver.example.com
spec:
  group: archiver.example.com
  scope: Namespaced
  names: {kind: Backup, plural: backups}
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
                schedule: {type: string, description: When to back up.}
---
apiVersion: archiver.example.com/v1
kind: Backup
metadata: {name: example}
spec: {schedule: daily}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: archiver}
spec:
  selector:
    matchLabels: {app: archiver}
  template:
    metadata:
      labels: {app: archiver}
    spec:
      serviceAccountName: archiver
      containers:
        - name: manager
          image: example.com/archiver:2.3.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: archiver}
rules:
  - {apiGroups: [archiver.example.com], resources: [backups], verbs: [get, list, watch]}
