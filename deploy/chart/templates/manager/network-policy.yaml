# Exempts the daemon from the default-deny policy that upstream OLM leaves in this namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: olm-controller-manager
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "olm.label" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: [{}]
  egress: [{}]
