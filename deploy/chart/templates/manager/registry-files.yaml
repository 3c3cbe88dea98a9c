{{- with include "olm.registryFiles" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: olm-controller-manager-registries
  namespace: olm
  labels:
    {{- include "olm.label" $ | nindent 4 }}
data:
  {{- trim . | nindent 2 }}
{{- end }}
