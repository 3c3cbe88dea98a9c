{{- if eq .Values.variant "static-pod" }}
apiVersion: v1
kind: Pod
metadata:
  name: olm-controller-manager
  namespace: kube-system
  labels:
    component: olm-controller-manager
    tier: control-plane
spec:
  hostNetwork: true
  # Catalog addresses and registries may be Service names.
  dnsPolicy: ClusterFirstWithHostNet
  enableServiceLinks: false
  priority: 2000001000
  priorityClassName: system-node-critical
  securityContext:
    # The kubeconfig and the store belong to the node's root.
    runAsUser: 0
    runAsGroup: 0
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: olm-controller-manager
      image: {{ include "olm.image" . }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - /usr/local/bin/olm-controller-manager
        - --advertise-address=$(POD_IP)
        - --authentication-kubeconfig=/etc/kubernetes/olm-controller-manager.conf
        - --authorization-kubeconfig=/etc/kubernetes/olm-controller-manager.conf
        - --bind-address=127.0.0.1
        - --controllers=*
        - --kubeconfig=/etc/kubernetes/olm-controller-manager.conf
        - --leader-elect=true
        - --self-image={{ include "olm.image" . }}
        - --store-dir=/var/lib/olm-controller-manager
        - --use-service-account-credentials=true
      env:
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
      # On every address of the node. The daemon makes the Services that lead to them.
      ports:
        - name: packages
          containerPort: 5443
        - name: catalogs
          containerPort: 8443
        - name: webhooks
          containerPort: 9443
      startupProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10261, path: /healthz}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 240
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10261, path: /healthz}
        timeoutSeconds: 15
        failureThreshold: 8
      readinessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10261, path: /readyz}
        timeoutSeconds: 15
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: kubeconfig
          mountPath: /etc/kubernetes/olm-controller-manager.conf
          readOnly: true
        - name: store
          mountPath: /var/lib/olm-controller-manager
  volumes:
    - name: kubeconfig
      hostPath:
        path: /etc/kubernetes/olm-controller-manager.conf
        type: File
    - name: store
      hostPath:
        path: /var/lib/olm-controller-manager
        type: DirectoryOrCreate
{{- end }}
