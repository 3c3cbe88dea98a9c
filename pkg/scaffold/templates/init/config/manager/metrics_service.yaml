# HTTPS. A client needs a token whose account is bound to the role in ../rbac/metrics_reader_role.yaml.
apiVersion: v1
kind: Service
metadata:
  name: metrics-service
  namespace: system
  labels:
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: __PROJECT__
    control-plane: controller-manager
  ports:
    - name: metrics
      port: 8443
      targetPort: metrics
