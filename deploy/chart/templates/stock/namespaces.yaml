apiVersion: v1
kind: Namespace
metadata:
  name: olm
  labels:
    pod-security.kubernetes.io/enforce: {{ include "olm.podSecurity" . }}
  {{- include "olm.keep" . }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: operators
  labels:
    pod-security.kubernetes.io/enforce: baseline
  {{- include "olm.keep" . }}
