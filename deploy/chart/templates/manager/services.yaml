apiVersion: v1
kind: Service
metadata:
  name: olm-packageserver
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
spec:
  selector:
    {{- include "olm.label" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: packages
---
# The content of ClusterCatalogs. What needed a login goes only to callers whom RBAC allows.
apiVersion: v1
kind: Service
metadata:
  name: catalogd-service
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
spec:
  selector:
    {{- include "olm.label" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: catalogs
---
# Demo's admission and conversion webhooks.
apiVersion: v1
kind: Service
metadata:
  name: olm-webhook
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
spec:
  selector:
    {{- include "olm.label" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: {{ include "olm.controlPlanePort" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: olm-controller-manager-metrics
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    {{- include "olm.label" . | nindent 4 }}
  ports:
    - name: https
      port: 10261
      targetPort: https
