# Lets every user ask for the preview of a Helm chart, which stores nothing.
# The daemon answers only one who may create or change that ClusterExtension, and reads nothing that they may not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-controller-manager:chart-previewer
  labels:
    {{- include "olm.label" . | nindent 4 }}
rules:
  - apiGroups: [packages.operators.coreos.com]
    resources: [chartpreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: olm-controller-manager:chart-previewer
  labels:
    {{- include "olm.label" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: olm-controller-manager:chart-previewer
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
