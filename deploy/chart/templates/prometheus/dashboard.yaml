{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: olm-controller-manager-dashboard
  namespace: olm
  labels:
    {{- include "olm.monitoringLabels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  olm-controller-manager.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
