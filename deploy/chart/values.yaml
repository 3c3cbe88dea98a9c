image:
  repository: localhost/olm-controller-manager
  tag: latest
  pullPolicy: IfNotPresent
# Names of pull secrets in namespace olm, for the daemon's own image.
imagePullSecrets: []

# One replica leads. The others serve PackageManifests and stand by.
replicas: 1
# Made only for two or more replicas.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

publicCatalog:
  # CatalogSource olm/operatorhubio-catalog.
  enabled: true

# For catalog and bundle pulls. The API server and Service names always bypass it.
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""
# PEM certificates to trust for registries and proxies, besides the public roots.
extraCAs: ""
# Mirrors, as the text of a registries.conf (version 2).
registriesConf: ""
# Which catalogs, bundles and charts must be signed, as the text of a policy.json.
signaturePolicy: ""
# The PEM public keys that the policy names with keyPath, by file name.
signatureKeys: {}
# HOST:PORT of each registry that may be reached over plain HTTP.
insecureRegistries: []
# The kubelet's credential provider plugins, for the logins of ECR, Artifact Registry and ACR. Both are paths on the node.
credentialProviders:
  config: ""
  binDir: ""
# Further flags of the daemon, such as "--catalog-pods=never".
extraArgs: []

ports:
  # The API server calls this port for PackageManifests and Demo's webhooks. Without a value it is 10250, which the
  # firewalls of managed clusters leave open, or 9443 on the host's network, where the kubelet has 10250.
  controlPlane: null
  # The content of ClusterCatalogs.
  catalogs: 8443
  # Health checks and metrics.
  metrics: 10261
# For a control plane that cannot reach the addresses of pods.
hostNetwork: false

# The size of the cache of pulled content, in MiB. Unless `resources` says otherwise, the pod requests this much
# ephemeral storage and 1 GiB more, for catalogs that are in use and for logs.
storeSize: 2048
# Enough for about 6,000 bundles, 70 operators and 500 namespaces. Request 256Mi for ten times that.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# The chart creates the class of this name. Any other must exist, and be allowed in namespace olm.
priorityClassName: olm-controller-manager

# These give the daemon a cloud identity, or the files that a credential provider needs.
serviceAccountAnnotations: {}
podLabels: {}
extraVolumes: []
extraVolumeMounts: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap labelled for Grafana's dashboard sidecar.
  dashboard: false
  # Added to those three objects, for a Prometheus that selects by label.
  labels: {}

# hack/update-manifests.sh sets "plain" and "static-pod" to render the files beside this chart.
variant: helm
