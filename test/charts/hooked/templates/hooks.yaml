{{- $events := list "pre-install" "post-install" "pre-upgrade" "post-upgrade" "pre-rollback" "post-rollback" "pre-delete" "post-delete" "test" }}
# The Jobs' account, which only its weight puts before them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: runner
  annotations:
    helm.sh/hook: {{ join "," $events }}
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: hook-succeeded
{{- range $event := $events }}
{{- $isBroken := and (eq $.Chart.Version "3.0.0") (eq $event "post-upgrade") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $event }}
  annotations:
    helm.sh/hook: {{ $event }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: runner
      containers:
        - name: main
          image: {{ $.Values.image }}
          command: [sh, -c, exit {{ ternary 7 0 (or $isBroken (eq $event $.Values.failAt)) }}]
{{- end }}
