apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: olmconfigs.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: OLMConfig
    listKind: OLMConfigList
    plural: olmconfigs
    singular: olmconfig
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Configures OLM.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Settings for the whole cluster. Only the OLMConfig named `cluster` is read.
            properties:
              features:
                properties:
                  disableCopiedCSVs:
                    description: Stops copying the ClusterServiceVersions of all-namespace operators.
                    type: boolean
                  packageServerSyncInterval:
                    description: "Accepted, and without effect: packages are listed as soon as their catalog changes."
                    type: string
                type: object
              suspend:
                description: Holds every upgrade in the cluster until it is unset.
                type: boolean
              upgrades:
                description: >-
                  Deny windows here hold every operator. The rest are defaults, for operators
                  that do not set their own.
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
            type: object
          status:
            properties:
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
