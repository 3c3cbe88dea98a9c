apiVersion: apps/v1
kind: Deployment
metadata:
  name: demo-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: demo-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: demo-operator
    spec:
      serviceAccountName: demo-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager
          image: localhost/olm-controller-manager:latest
          imagePullPolicy: IfNotPresent
          args:
            - --controllers=demo
            # The daemon that installs this holds the default Lease.
            - --leader-elect-resource-name=demo-operator
            - --leader-elect-resource-namespace=$(POD_NAMESPACE)
            - --store-dir=/store
            - --self-image=localhost/olm-controller-manager:latest
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: https
              containerPort: 10261
            - name: webhooks
              containerPort: 9443
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 15
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: store, mountPath: /store}
      volumes:
        - {name: store, emptyDir: {}}
---
# The Service that the webhook configurations and the CRD name. OLM makes its own for the webhooks.
apiVersion: v1
kind: Service
metadata:
  name: olm-webhook
spec:
  selector:
    app.kubernetes.io/name: demo-operator
  ports:
    - port: 443
      targetPort: 9443
