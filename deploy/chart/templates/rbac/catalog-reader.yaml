# For ClusterCatalogs whose image needed a login. The others are open to anyone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-controller-manager:catalog-reader
  labels:
    {{- include "olm.label" . | nindent 4 }}
rules:
  - nonResourceURLs: [/catalogs/*]
    verbs: [get, head]
