{{- $staticPod := eq .Values.variant "static-pod" }}
{{- if not $staticPod }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: olm-controller-manager
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{- end }}
# As strong as cluster-admin, because an operator may ask for any permission.
# This role owns APIService v1.packages.operators.coreos.com: deleting it deletes that too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-controller-manager
  labels:
    {{- include "olm.label" . | nindent 4 }}
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: ["*"]
  - nonResourceURLs: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: olm-controller-manager
  labels:
    {{- include "olm.label" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: olm-controller-manager
subjects:
  {{- if $staticPod }}
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:olm-controller-manager
  {{- else }}
  - kind: ServiceAccount
    name: olm-controller-manager
    namespace: olm
  {{- end }}
