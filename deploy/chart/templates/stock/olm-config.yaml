apiVersion: operators.coreos.com/v1
kind: OLMConfig
metadata:
  name: cluster
  {{- include "olm.keep" . }}
