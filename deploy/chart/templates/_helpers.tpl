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
{{- with .Values.signaturePolicy }}
policy.json: {{ quote . }}
{{- end }}
{{- range $name, $key := .Values.signatureKeys }}
{{- if not $.Values.signaturePolicy }}
{{- fail "signatureKeys verify nothing without a signaturePolicy that names them" }}
{{- end }}
{{- if has $name (list "ca.crt" "registries.conf" "policy.json") }}
{{- fail (printf "signatureKeys cannot have the name %s, which another file of the daemon has" $name) }}
{{- end }}
{{- if contains "PRIVATE KEY" $key }}
{{- fail (printf "signatureKeys.%s is a private key: give the public one" $name) }}
{{- end }}
{{ quote $name }}: {{ quote $key }}
{{- end }}
{{- end }}

{{/* The labels of the objects that Prometheus and Grafana select. */}}
{{- define "olm.monitoringLabels" -}}
{{ include "olm.label" . }}
{{- with .Values.monitoring.labels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/*
The port that the API server calls. Here and elsewhere a value may be missing, because `helm upgrade --reuse-values`
does not add the defaults of a newer chart.
*/}}
{{- define "olm.controlPlanePort" -}}
{{ (.Values.ports).controlPlane | default (.Values.hostNetwork | default false | ternary 9443 10250) }}
{{- end }}

{{/* The pod security level that the daemon's own pod needs. */}}
{{- define "olm.podSecurity" -}}
{{- $usesHost := or .Values.hostNetwork (.Values.credentialProviders).config }}
{{- range .Values.extraVolumes }}
{{- $usesHost = or $usesHost .hostPath }}
{{- end }}
{{- if $usesHost }}privileged{{ else }}restricted{{ end }}
{{- end }}
