apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: global-operators
  namespace: operators
  {{- include "olm.keep" . }}
spec: {}
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: olm-operators
  namespace: olm
  {{- include "olm.keep" . }}
spec:
  targetNamespaces: [olm]
