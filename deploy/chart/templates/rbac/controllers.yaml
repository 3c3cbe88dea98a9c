{{- $roles := .Files.Get "controller-roles.yaml" | fromYaml }}
{{- range $alias, $rules := $roles.narrow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: olm-controller-manager:{{ $alias }}-controller
  labels:
    {{- include "olm.label" $ | nindent 4 }}
rules:
  {{- range concat $rules $roles.common }}
  - apiGroups: {{ toJson .apiGroups | replace "," ", " }}
    resources: [{{ join ", " .resources }}]
    {{- with .resourceNames }}
    resourceNames: [{{ join ", " . }}]
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
{{- end }}
{{- range $alias := concat $roles.unrestricted (keys $roles.narrow) | sortAlpha }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: olm-controller-manager:{{ $alias }}-controller
  labels:
    {{- include "olm.label" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: olm-controller-manager{{ if hasKey $roles.narrow $alias }}:{{ $alias }}-controller{{ end }}
subjects:
  - kind: ServiceAccount
    name: olm-{{ $alias }}-controller
    namespace: kube-system
{{- end }}
