apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-controller-manager:metrics-reader
  labels:
    {{- include "olm.label" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
