{{- $registryFiles := include "olm.registryFiles" . }}
{{- $controlPlanePort := include "olm.controlPlanePort" . | int }}
{{- $catalogPort := (.Values.ports).catalogs | default 8443 | int }}
{{- $metricsPort := (.Values.ports).metrics | default 10261 | int }}
{{- if ne (list $controlPlanePort $catalogPort $metricsPort | uniq | len) 3 }}
{{- fail "ports.controlPlane, ports.catalogs and ports.metrics must differ" }}
{{- end }}
{{- if and .Values.hostNetwork (eq $controlPlanePort 10250) }}
{{- fail "on the host's network the kubelet has port 10250: change ports.controlPlane, or leave it out" }}
{{- end }}
{{- $providers := .Values.credentialProviders | default dict }}
{{- if ne (empty $providers.config) (empty $providers.binDir) }}
{{- fail "credentialProviders.config and credentialProviders.binDir must be given together" }}
{{- end }}
{{- $storeSize := .Values.storeSize | default 2048 | int }}
{{- $mebibytes := add $storeSize 1024 }}
{{- /* It is written as the API server stores it, so that a GitOps tool sees no difference. */}}
{{- $quantity := eq (mod $mebibytes 1024) 0 | ternary (printf "%dGi" (div $mebibytes 1024)) (printf "%dMi" $mebibytes) }}
{{- $storage := dict "requests" (dict "ephemeral-storage" $quantity) }}
{{- if eq .Values.priorityClassName "olm-controller-manager" }}
# The highest priority outside the system's own classes, which some clusters allow only in kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: olm-controller-manager
  labels:
    {{- include "olm.label" . | nindent 4 }}
value: 1000000000
description: For the daemon that installs and upgrades operators.
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: olm-controller-manager
  namespace: olm
  labels:
    {{- include "olm.label" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # A new pod cannot run beside an old one that has its ports.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "olm.label" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "olm.label" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # The only local data is a cache.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
        {{- with $registryFiles }}
        checksum/registry-files: {{ sha256sum . }}
        {{- end }}
    spec:
      serviceAccountName: olm-controller-manager
      # Links to the Services named olm-* would land among the OLM_* variables that set flags.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "olm.label" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: olm-controller-manager
          image: {{ include "olm.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --store-dir=/var/lib/olm-controller-manager
            {{- with .Values.imagePullSecrets }}
            - --self-image-pull-secrets={{ join "," . }}
            {{- end }}
            {{- if $providers.config }}
            - --image-credential-provider-config=/etc/olm-credential-providers/config.yaml
            - --image-credential-provider-bin-dir=/usr/libexec/olm-credential-providers
            {{- end }}
            {{- with .Values.insecureRegistries }}
            - --insecure-registries={{ join "," . }}
            {{- end }}
            {{- if .Values.extraCAs }}
            - --registry-ca-file=/etc/olm/ca.crt
            {{- end }}
            {{- if .Values.registriesConf }}
            - --registries-conf=/etc/olm/registries.conf
            {{- end }}
            {{- if .Values.signaturePolicy }}
            - --signature-policy=/etc/olm/policy.json
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # Demo operands and unpack pods run this image: keep it equal to the one above.
            - name: OLM_SELF_IMAGE
              value: {{ include "olm.image" . }}
            # These are flags too. As variables, `kubectl set env` can change them.
            - name: OLM_PACKAGE_SERVER_PORT
              value: {{ quote $controlPlanePort }}
            - name: OLM_WEBHOOK_PORT
              value: {{ quote $controlPlanePort }}
            - name: OLM_CATALOG_SERVER_PORT
              value: {{ quote $catalogPort }}
            - name: OLM_SECURE_PORT
              value: {{ quote $metricsPort }}
            - name: OLM_STORE_SIZE
              value: {{ quote $storeSize }}
            {{- with .Values.proxy }}
            {{- with .httpProxy }}
            - name: HTTP_PROXY
              value: {{ quote . }}
            {{- end }}
            {{- with .httpsProxy }}
            - name: HTTPS_PROXY
              value: {{ quote . }}
            {{- end }}
            {{- if or .httpProxy .httpsProxy }}
            - name: NO_PROXY
              value: {{ list "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local" .noProxy | compact | join "," | quote }}
            {{- end }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ $metricsPort }}
            # Demo's webhooks share this port.
            - name: packages
              containerPort: {{ $controlPlanePort }}
            - name: catalogs
              containerPort: {{ $catalogPort }}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 240
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            # Each probe is a TLS handshake, and those are much of what an idle daemon does.
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 3
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 15
          resources:
            {{- mergeOverwrite $storage (.Values.resources | default dict) | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: store
              mountPath: /var/lib/olm-controller-manager
            {{- if $registryFiles }}
            - name: registry-files
              mountPath: /etc/olm
              readOnly: true
            {{- end }}
            {{- if $providers.config }}
            - name: credential-provider-config
              mountPath: /etc/olm-credential-providers/config.yaml
              readOnly: true
            - name: credential-providers
              mountPath: /usr/libexec/olm-credential-providers
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: store
          emptyDir: {}
        {{- if $registryFiles }}
        - name: registry-files
          configMap:
            name: olm-controller-manager-registries
        {{- end }}
        {{- if $providers.config }}
        # It has no type, since the kubelet takes a file or a folder.
        - name: credential-provider-config
          hostPath:
            path: {{ quote $providers.config }}
        - name: credential-providers
          hostPath:
            path: {{ quote $providers.binDir }}
            type: Directory
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
