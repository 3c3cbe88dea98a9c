# Turns on everything that is off by default, for hack/verify-manifests.sh.
imagePullSecrets: [registry-login]
replicas: 2
proxy:
  httpProxy: http://proxy.example.com:3128
  httpsProxy: http://proxy.example.com:3128
  noProxy: registry.example.com
extraCAs: |
  -----BEGIN CERTIFICATE-----
  -----END CERTIFICATE-----
registriesConf: |
  [[registry]]
  location = "catalogs.example.com"
signaturePolicy: |
  {"default": [{"type": "sigstoreSigned", "keyPath": "cosign.pub"}]}
signatureKeys:
  cosign.pub: |
    -----BEGIN PUBLIC KEY-----
    -----END PUBLIC KEY-----
insecureRegistries: ["a.example.com:5000", "b.example.com:5000"]
credentialProviders: {config: /etc/providers/config.json, binDir: /etc/providers/bin}
ports: {controlPlane: 4443, catalogs: 8444, metrics: 10262}
hostNetwork: true
storeSize: 512
serviceAccountAnnotations: {example.com/role: puller}
podLabels: {example.com/identity: "true"}
extraVolumes: [{name: cloud, hostPath: {path: /etc/cloud.json}}]
extraVolumeMounts: [{name: cloud, mountPath: /etc/cloud.json, readOnly: true}]
extraArgs: ["--controllers=*,-demo"]
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
