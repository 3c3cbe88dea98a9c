apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterextensions.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    kind: ClusterExtension
    listKind: ClusterExtensionList
    plural: clusterextensions
    singular: clusterextension
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.install.bundle.name
      name: Installed Bundle
      type: string
    - jsonPath: .status.install.bundle.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Installed")].status
      name: Installed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.namespace
      name: Namespace
      priority: 1
      type: string
    - jsonPath: .status.waiting.bundle.name
      name: Waiting
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Installs a package from the ClusterCatalogs, and keeps it up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The package to install, and where.
            properties:
              approval:
                description: "`Automatic` (the default) or `Manual`, with which a bundle is installed only once `approvedCSVs` lists it."
                enum:
                - Automatic
                - Manual
                type: string
              approvedCSVs:
                description: >-
                  The bundles that may be installed under Manual approval. `status.waiting` names
                  the one that is next.
                items:
                  type: string
                type: array
              config:
                properties:
                  configType:
                    description: Always `Inline`.
                    enum:
                    - Inline
                    type: string
                  deploymentConfig:
                    description: "For a chart: overrides of its Deployments, with the fields of a bundle's `inline.deploymentConfig`."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  inline:
                    description: "For a bundle: `watchNamespace` or `watchNamespaces`, and `deploymentConfig`. For a chart: its values."
                    minProperties: 1
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: "For a chart: values that are kept elsewhere. Each is merged over those before it, and `inline` over them all."
                    items:
                      description: Values that a Secret or a ConfigMap in the extension's namespace holds.
                      properties:
                        key:
                          description: The key that holds the values, as YAML. The default is `values.yaml`.
                          maxLength: 253
                          type: string
                        kind:
                          description: "`Secret` or `ConfigMap`."
                          enum:
                          - Secret
                          - ConfigMap
                          type: string
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        optional:
                          description: The object or its key may be missing.
                          type: boolean
                        targetPath:
                          description: Makes the key's text one value, at a path such as `auth.password`.
                          maxLength: 253
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    maxItems: 16
                    type: array
                required:
                - configType
                type: object
              drift:
                description: "`Repair` (the default) puts back bundle objects that are edited or deleted. `Ignore` leaves them."
                enum:
                - Ignore
                - Repair
                type: string
              install:
                properties:
                  dependencies:
                    description: "`Require` (the default) waits for dependencies. `Install` makes a ClusterExtension for each that is missing."
                    enum:
                    - Require
                    - Install
                    type: string
                  preflight:
                    properties:
                      crdUpgradeSafety:
                        properties:
                          enforcement:
                            description: "`Strict` or `None`."
                            enum:
                            - Strict
                            - None
                            type: string
                        required:
                        - enforcement
                        type: object
                    required:
                    - crdUpgradeSafety
                    type: object
                type: object
              namespace:
                description: |-
                  Where the operator runs. A namespace that is named must exist. If none is, the daemon makes the one that the
                  bundle suggests, and writes its name here.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: namespace is immutable
                  rule: self == oldSelf
              onFailure:
                description: "`Retry` (the default), or `Rollback` to go back from an upgrade that does not become stable."
                enum:
                - Retry
                - Rollback
                type: string
              progressDeadlineMinutes:
                description: A rollout that takes longer is reported as failed.
                format: int32
                maximum: 720
                minimum: 10
                type: integer
              rejectedCSVs:
                description: >-
                  Bundles that must not run. If the current one is listed, the extension goes
                  back to the last that ran.
                items:
                  type: string
                type: array
              releaseName:
                description: For a chart, the name of its release. The default is the extension's own name.
                maxLength: 53
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              rollback:
                description: "When `onFailure: Rollback` gives up on an upgrade."
                properties:
                  deadline:
                    description: By when it must have done so. The default is `5m`.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  stabilityPeriod:
                    description: How long a new version must stay available. The default is `1m`.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: stabilityPeriod (default 1m) must be shorter than deadline (default 5m)
                  rule: "duration(has(self.stabilityPeriod) ? self.stabilityPeriod : '1m') < duration(has(self.deadline) ? self.deadline : '5m')"
              serviceAccount:
                description: >-
                  The extension is installed with this account's rights. Without one, the
                  daemon's own are used.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    x-kubernetes-validations:
                    - message: serviceAccount.name is immutable
                      rule: self == oldSelf
                required:
                - name
                type: object
              source:
                properties:
                  catalog:
                    properties:
                      channels:
                        description: With none, every channel counts.
                        items:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        maxItems: 256
                        type: array
                      packageName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        x-kubernetes-validations:
                        - message: source.catalog.packageName is immutable
                          rule: self == oldSelf
                      selector:
                        description: Selects ClusterCatalogs. With none, all count.
                        properties:
                          matchExpressions:
                            items:
                              description: A test of one label.
                              properties:
                                key:
                                  type: string
                                operator:
                                  description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                      upgradeConstraintPolicy:
                        default: CatalogProvided
                        description: "`CatalogProvided` follows the catalog's edges. `SelfCertified` goes straight to any version, even down."
                        enum:
                        - CatalogProvided
                        - SelfCertified
                        type: string
                      version:
                        description: An exact version, or a range such as `~1.4`.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a version or a range, such as 1.4.2, ~1.4 or >=1.2 <2
                          rule: >-
                            self.matches(r'^ *((=|!=|>|<|>=|=>|<=|=<|~|~>|\^)?
                            *v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?(( +| *, *| *\|\|
                            *)(=|!=|>|<|>=|=>|<=|=<|~|~>|\^)?
                            *v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?)*)? *$')
                    required:
                    - packageName
                    type: object
                  chart:
                    description: A chart that is in no catalog.
                    properties:
                      name:
                        description: The chart's name in the repository.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        x-kubernetes-validations:
                        - message: source.chart.name is immutable
                          rule: self == oldSelf
                      pollIntervalMinutes:
                        description: How often the repository is asked for new versions. The default is 60.
                        format: int32
                        minimum: 1
                        type: integer
                      repository:
                        description: |-
                          The folder of an OCI registry that holds the chart, as `oci://HOST/PATH`, or the URL of the folder that holds a
                          repository's `index.yaml`.
                        maxLength: 1024
                        pattern: ^(oci|https?)://[^\s@]+$
                        type: string
                      secretName:
                        description: |-
                          A Secret in the extension's namespace with the repository's login. It is a pull secret, or has the keys
                          `username` and `password`.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      version:
                        description: >-
                          An exact version, or a range such as `~1.4`. With none, the newest that is no
                          prerelease is taken.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a version or a range, such as 1.4.2, ~1.4 or >=1.2 <2
                          rule: >-
                            self.matches(r'^ *((=|!=|>|<|>=|=>|<=|=<|~|~>|\^)?
                            *v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?(( +| *, *| *\|\|
                            *)(=|!=|>|<|>=|=>|<=|=<|~|~>|\^)?
                            *v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?)*)? *$')
                    required:
                    - name
                    - repository
                    type: object
                  sourceType:
                    description: "`Catalog` or `Chart`."
                    enum:
                    - Catalog
                    - Chart
                    type: string
                required:
                - sourceType
                type: object
                x-kubernetes-validations:
                - message: >-
                    sourceType Catalog needs catalog, sourceType Chart needs chart, and neither
                    takes the other
                  rule: >-
                    has(self.catalog) == (self.sourceType == 'Catalog') && has(self.chart) ==
                    (self.sourceType == 'Chart')
                - message: source.sourceType is immutable
                  rule: self.sourceType == oldSelf.sourceType
              suspend:
                description: Holds every upgrade until it is unset.
                type: boolean
              upgrades:
                description: >-
                  When upgrades may begin. A first install and a rollback never wait for any of
                  this.
                properties:
                  holdNewRights:
                    description: An upgrade that would gain a right or a webhook waits for approval.
                    type: boolean
                  minimumAge:
                    description: How long a bundle must have been on offer, such as `72h`.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  windows:
                    description: >-
                      An upgrade begins only outside every Deny window and, if there are Allow
                      windows, inside one of them.
                    items:
                      description: A span of time that comes round again.
                      properties:
                        duration:
                          description: How long it stays open, such as `4h`.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                          type: string
                        kind:
                          description: "`Allow` or `Deny`."
                          enum:
                          - Allow
                          - Deny
                          type: string
                        schedule:
                          description: When the window opens, in cron's five fields, such as `0 2 * * SAT`.
                          maxLength: 128
                          pattern: >-
                            ^
                            *(?i:@(yearly|annually|monthly|weekly|daily|hourly)|((\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0?[1-9][0-9]?)?)(,((\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0?[1-9][0-9]?)?))* +((\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0?[1-9][0-9]?)?)(,((\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0?[1-9][0-9]?)?))* +((\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0?[1-9][0-9]?)?|\?|lw?|(0?[1-9]|[12][0-9]|3[01])w)(,((\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0?[1-9][0-9]?)?|\?|lw?|(0?[1-9]|[12][0-9]|3[01])w))* +((\*|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/0?[1-9][0-9]?)?)(,((\*|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/0?[1-9][0-9]?)?))* +((\*|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/0?[1-9][0-9]?)?|\?|([0-7]|sun|mon|tue|wed|thu|fri|sat)(#[1-5]|#?l))(,((\*|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/0?[1-9][0-9]?)?|\?|([0-7]|sun|mon|tue|wed|thu|fri|sat)(#[1-5]|#?l)))*) *$
                          type: string
                        timeZone:
                          description: >-
                            The zone in which the schedule is read, such as `Europe/Berlin`. The default is
                            UTC.
                          maxLength: 64
                          pattern: ^([A-Za-z][-+_0-9A-Za-z]*(/[A-Za-z][-+_0-9A-Za-z]*){0,2})?$
                          type: string
                      required:
                      - duration
                      - kind
                      - schedule
                      type: object
                    maxItems: 32
                    type: array
                type: object
            required:
            - source
            type: object
            x-kubernetes-validations:
            - message: namespace is immutable, and cannot be removed once it is set
              rule: has(self.__namespace__) || !has(oldSelf.__namespace__)
            - message: serviceAccount needs namespace, which says where the account is
              rule: has(self.__namespace__) || !has(self.serviceAccount)
            - message: releaseName is immutable
              rule: "has(self.releaseName) ? has(oldSelf.releaseName) && self.releaseName == oldSelf.releaseName : !has(oldSelf.releaseName)"
          status:
            default:
              observedGeneration: 0
            properties:
              available:
                description: |-
                  The newest bundle in the extension's channels that is above the installed one and is not rejected. It may be
                  outside the pin, or more than one upgrade away.
                properties:
                  name:
                    type: string
                  version:
                    type: string
                type: object
              cause:
                description: Why the operator's pods do not run.
                properties:
                  hint:
                    description: What to do about it, where that does not follow from the reason alone.
                    type: string
                  message:
                    type: string
                  reason:
                    type: string
                type: object
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastHeartbeatTime:
                      description: A time, such as 2024-05-01T12:00:00Z.
                      type: string
                    lastTransitionTime:
                      description: A time, such as 2024-05-01T12:00:00Z.
                      type: string
                    lastUpdateTime:
                      description: A time, such as 2024-05-01T12:00:00Z.
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              held:
                description: An upgrade that is on offer, and what keeps it from beginning.
                properties:
                  bundle:
                    properties:
                      name:
                        type: string
                      version:
                        type: string
                    type: object
                  by:
                    description: "`Operator`, `ClusterDefault` or `ClusterFreeze`."
                    type: string
                  message:
                    type: string
                  reason:
                    description: "`Suspended`, `DenyWindow`, `OutsideAllowWindow`, `MinimumAge`, `InvalidUpgradeRules` or `NewRights`."
                    type: string
                  since:
                    description: >-
                      Since when an upgrade has been held without a break, whichever bundle and
                      reason it was.
                    type: string
                  until:
                    description: When the upgrade may begin. It is absent if no such time is in sight.
                    type: string
                type: object
              history:
                description: The latest rollouts, the newest first.
                items:
                  description: One rollout of a bundle.
                  properties:
                    approved:
                      description: Who approved the bundle or, for a rollback, who asked for it.
                      properties:
                        at:
                          type: string
                        by:
                          description: The user, as the API server authenticated them.
                          type: string
                      type: object
                    bundle:
                      properties:
                        name:
                          type: string
                        version:
                          type: string
                      type: object
                    catalog:
                      description: The ClusterCatalog that the bundle came from.
                      type: string
                    finishedAt:
                      description: When the rollout ended, whether or not it succeeded.
                      type: string
                    installPlan:
                      description: The InstallPlan of a Subscription's rollout, which may have been deleted since.
                      properties:
                        name:
                          type: string
                        uid:
                          type: string
                      type: object
                    outcome:
                      description: "`RollingOut`, `Installed`, `Superseded`, `RolledBack`, `Abandoned` or `Failed`."
                      type: string
                    startedAt:
                      type: string
                    verification:
                      description: How the bundle met the signature policy that was in force when it was fetched.
                      properties:
                        image:
                          description: The image that was verified, by digest.
                          type: string
                        keys:
                          description: The key that met each requirement of the policy.
                          items:
                            properties:
                              file:
                                description: The name of the key's file, unless the policy holds the key itself.
                                type: string
                              fingerprint:
                                description: The SHA-256 digest of the public key's DER form.
                                type: string
                            type: object
                          type: array
                        verified:
                          default: false
                          description: False if the policy accepts the content without a signature.
                          type: boolean
                      type: object
                  type: object
                type: array
              install:
                properties:
                  bundle:
                    properties:
                      name:
                        type: string
                      version:
                        type: string
                    type: object
                  catalog:
                    description: The ClusterCatalog that the extension follows.
                    type: string
                  chart:
                    description: Whether the bundle is a Helm chart.
                    type: boolean
                  previous:
                    description: The bundle that ran before this one.
                    properties:
                      name:
                        type: string
                      version:
                        type: string
                    type: object
                  properties:
                    description: What the bundle provides and needs, as JSON.
                    type: string
                  rollingOut:
                    description: >-
                      The bundle that is to take this one's place, from when it is chosen until its
                      rollout has finished.
                    properties:
                      name:
                        type: string
                      version:
                        type: string
                    type: object
                  verification:
                    description: How the bundle met the signature policy that was in force when it was fetched.
                    properties:
                      image:
                        description: The image that was verified, by digest.
                        type: string
                      keys:
                        description: The key that met each requirement of the policy.
                        items:
                          properties:
                            file:
                              description: The name of the key's file, unless the policy holds the key itself.
                              type: string
                            fingerprint:
                              description: The SHA-256 digest of the public key's DER form.
                              type: string
                          type: object
                        type: array
                      verified:
                        default: false
                        description: False if the policy accepts the content without a signature.
                        type: boolean
                    type: object
                type: object
              observedGeneration:
                format: int64
                type: integer
              observedRetry:
                type: string
              rejectedCSVs:
                description: |-
                  Bundles that were rolled back for failing. A new value of the annotation `olm.operatorframework.io/retry` lets
                  them be tried again.
                items:
                  type: string
                type: array
              trialCSV:
                description: An upgrade that is rolled back unless it becomes stable.
                type: string
              waiting:
                description: The bundle that would come next, and why its rollout has not begun.
                properties:
                  bundle:
                    properties:
                      name:
                        type: string
                      version:
                        type: string
                    type: object
                  message:
                    type: string
                  reason:
                    type: string
                  summary:
                    description: What a bundle that awaits approval changes, new rights first.
                    items:
                      properties:
                        text:
                          type: string
                        topic:
                          type: string
                      type: object
                    type: array
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
