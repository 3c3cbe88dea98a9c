apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: demoes.operator.cloud.com
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: olm-webhook
          namespace: olm
          path: /convert
          port: 443
      conversionReviewVersions:
      - v1
  group: operator.cloud.com
  names:
    kind: Demo
    listKind: DemoList
    plural: demoes
    singular: demo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.managementState
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: An example of a resource that a controller manages.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Runs a small web server that answers with its own configuration.
            properties:
              logLevel:
                default: Normal
                description: How much the operand logs.
                enum:
                - ""
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              managementState:
                description: "`Managed`, `Unmanaged` (do nothing), `Removed` (delete the operand) or `Force` (ignore prerequisites)."
                pattern: ^(Managed|Unmanaged|Force|Removed)$
                type: string
              observedConfig:
                description: Laid over the default configuration.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              operatorLogLevel:
                default: Normal
                description: How much the controller logs about this Demo.
                enum:
                - ""
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              unsupportedConfigOverrides:
                description: Laid over `observedConfig`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            default:
              observedGeneration: 0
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
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              generations:
                items:
                  description: The generation of an operand's object when the controller last wrote it.
                  properties:
                    group:
                      type: string
                    hash:
                      type: string
                    lastGeneration:
                      format: int64
                      type: integer
                    name:
                      type: string
                    namespace:
                      type: string
                    resource:
                      type: string
                  required:
                  - group
                  - name
                  - namespace
                  - resource
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                - namespace
                - name
                x-kubernetes-list-type: map
              latestAvailableRevision:
                format: int32
                type: integer
                x-kubernetes-validations:
                - rule: self >= oldSelf
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              version:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v2alpha1
    schema:
      openAPIV3Schema:
        description: An example of a resource that a controller manages.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Runs a small web server that answers with its own configuration.
            properties:
              config:
                default: {}
                properties:
                  observed:
                    description: Laid over the default configuration.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  overrides:
                    description: Laid over `observed`.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              logging:
                default: {}
                properties:
                  operand:
                    default: Normal
                    description: How much the operand logs.
                    enum:
                    - ""
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                    type: string
                  operator:
                    default: Normal
                    description: How much the controller logs about this Demo.
                    enum:
                    - ""
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                    type: string
                type: object
              state:
                description: "`Managed`, `Unmanaged` (do nothing), `Removed` (delete the operand) or `Force` (ignore prerequisites)."
                pattern: ^(Managed|Unmanaged|Force|Removed)$
                type: string
            type: object
          status:
            default:
              observedGeneration: 0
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
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              generations:
                items:
                  description: The generation of an operand's object when the controller last wrote it.
                  properties:
                    group:
                      type: string
                    hash:
                      type: string
                    lastGeneration:
                      format: int64
                      type: integer
                    name:
                      type: string
                    namespace:
                      type: string
                    resource:
                      type: string
                  required:
                  - group
                  - name
                  - namespace
                  - resource
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                - namespace
                - name
                x-kubernetes-list-type: map
              latestAvailableRevision:
                format: int32
                type: integer
                x-kubernetes-validations:
                - rule: self >= oldSelf
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              version:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
