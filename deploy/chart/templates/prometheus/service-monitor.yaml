{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: olm-controller-manager
  namespace: olm
  labels:
    {{- include "olm.monitoringLabels" . | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "olm.label" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: https
      scheme: https
      # The namespace label of a series names its object's namespace, not the daemon's.
      honorLabels: true
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # The daemon keeps this Secret, and answers with its certificate when it is asked for this name.
        serverName: metrics.olm-controller-manager.internal
        ca:
          secret:
            name: olm-controller-manager-metrics-cert
            key: ca.crt
{{- end }}
