{{- define "olm.label" -}}
app.kubernetes.io/name: olm-controller-manager
{{- end }}

{{- define "olm.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{/* Goes in the metadata of each object that outlives the release. */}}
{{- define "olm.keep" }}
{{- if eq .Values.variant "helm" }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}

{{/* The files that the daemon finds in /etc/olm, as a ConfigMap's data. Empty when there are none. */}}
{{- define "olm.registryFiles" -}}
{{- with .Values.extraCAs }}
ca.crt: {{ quote . }}
{{- end }}
{{- with .Values.registriesConf }}
registries.conf: {{ quote . }}
{{- end }}
{{- end }}

{{/* The labels of the objects that Prometheus and Grafana select. */}}
{{- define "olm.monitoringLabels" -}}
{{ include "olm.label" . }}
{{- with .Values.monitoring.labels }}
{{ toYaml . }}
{{- end }}
{{- end }}
