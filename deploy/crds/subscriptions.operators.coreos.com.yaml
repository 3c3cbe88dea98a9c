apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: Subscription
    listKind: SubscriptionList
    plural: subscriptions
    shortNames:
    - sub
    - subs
    singular: subscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: Package
      type: string
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .spec.channel
      name: Channel
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Installs a package from a CatalogSource, and keeps it up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The package to install, and where its upgrades come from.
            properties:
              channel:
                description: The channel to follow. Empty means all channels, the default one first.
                type: string
              config:
                description: Overrides for all of the operator's Deployments.
                properties:
                  affinity:
                    description: Replaces each kind of affinity that it has. An empty one removes it.
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Added to the Deployments and pods. Existing keys win.
                    type: object
                  args:
                    description: >-
                      Added to the arguments of each pod's `manager` container, or else its first.
                      `--a=b` replaces `--a=c`.
                    items:
                      type: string
                    type: array
                  env:
                    description: Added to each container, replacing a variable of the same name.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envFrom:
                    description: Added to each container.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  imagePullSecrets:
                    description: Added to the pods' pull secrets.
                    items:
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  mirrorImages:
                    description: Rewrites the pods' images by the daemon's `--registries-conf`.
                    type: boolean
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Replaces the pods' node selector.
                    type: object
                  priorityClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  replicas:
                    description: Replaces each Deployment's number of pods.
                    format: int32
                    minimum: 0
                    type: integer
                  resources:
                    description: Replaces the resources of each container.
                    x-kubernetes-preserve-unknown-fields: true
                  selector:
                    description: Accepted, and without effect.
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    description: Added to the pods' tolerations.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Added to each container, replacing a mount of the same name.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumes:
                    description: Added to the pods, replacing a volume of the same name.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              drift:
                description: "`Ignore` (the default), or `Repair` to put back bundle objects that are edited or deleted."
                enum:
                - Ignore
                - Repair
                type: string
              installPlanApproval:
                description: "`Automatic` (the default) or `Manual`."
                type: string
              name:
                description: The package.
                type: string
              onFailure:
                description: "`Retry` or `Rollback`. With either, a plan is checked whole before it changes anything."
                enum:
                - Retry
                - Rollback
                type: string
              rejectedCSVs:
                description: >-
                  Versions that must not run. If the installed one is listed, the operator goes
                  back to the one before it.
                items:
                  type: string
                type: array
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
              source:
                description: The CatalogSource that has the package.
                type: string
              sourceNamespace:
                description: "The namespace of that CatalogSource: this one, or the global catalog namespace."
                type: string
              startingCSV:
                description: The version to install first, in place of the channel's head.
                type: string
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
              version:
                description: >-
                  An exact version, or a range such as `~1.4` or `>=1.2 <2`. Upgrades stop at its
                  edge.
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
            - source
            - sourceNamespace
            type: object
          status:
            default:
              observedGeneration: 0
            properties:
              catalogHealth:
                items:
                  properties:
                    catalogSourceRef:
                      description: A reference to another object.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    healthy:
                      type: boolean
                    lastUpdated:
                      type: string
                  type: object
                type: array
              cause:
                description: Why no version can be chosen, while `ResolutionFailed` is true.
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
                  type: object
                type: array
              currentCSV:
                description: The version that the Subscription is at or is moving to.
                type: string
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
                description: The latest installs, upgrades and rollbacks, the newest first.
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
              installPlanGeneration:
                format: int64
                type: integer
              installPlanRef:
                description: A reference to another object.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  uid:
                    type: string
                type: object
              installedCSV:
                type: string
              installplan:
                description: The older form of `installPlanRef`.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  uuid:
                    type: string
                type: object
              lastUpdated:
                type: string
              observedGeneration:
                format: int64
                type: integer
              observedRetry:
                type: string
              previousCSV:
                description: The version that the last upgrade started from.
                type: string
              reason:
                type: string
              rejectedCSVs:
                description: |-
                  Versions that were rolled back for failing. A new value of the annotation
                  `olm.operatorframework.io/retry` lets them be tried again.
                items:
                  type: string
                type: array
              state:
                type: string
              trialCSV:
                description: An upgrade that is rolled back unless it becomes stable.
                type: string
              verification:
                description: >-
                  How the installed version met the signature policy that was in force when it
                  was installed.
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
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
