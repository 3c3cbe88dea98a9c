# Reads the content of ClusterCatalogs. On the catalog port, only those whose image needed a login ask for this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-controller-manager:catalog-reader
  labels:
    {{- include "olm.label" . | nindent 4 }}
rules:
  - nonResourceURLs: [/catalogs/*]
    verbs: [get, head]
  - apiGroups: [packages.operators.coreos.com]
    resources: [clusterpackagemanifests, clusterpackagemanifests/icon, clusterpackagemanifests/graph]
    verbs: [get, list]
