apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: operatorgroups.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: OperatorGroup
    listKind: OperatorGroupList
    plural: operatorgroups
    shortNames:
    - og
    singular: operatorgroup
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Says which namespaces the operators of its namespace serve.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default:
              upgradeStrategy: Default
            description: With neither target namespaces nor a selector, the group serves all namespaces.
            properties:
              selector:
                description: Selects target namespaces, unless they are listed.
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
              serviceAccountName:
                description: Operators are installed with this account's rights.
                type: string
              staticProvidedAPIs:
                description: Keeps the annotation `olm.providedAPIs` as it is written.
                type: boolean
              targetNamespaces:
                items:
                  type: string
                type: array
              upgradeStrategy:
                default: Default
                description: "`Default`, or `TechPreviewUnsafeFailForward` to let an upgrade replace a failed version."
                enum:
                - Default
                - TechPreviewUnsafeFailForward
                type: string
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
              lastUpdated:
                type: string
              namespaces:
                description: The target namespaces; one empty string means all.
                items:
                  type: string
                type: array
              serviceAccountRef:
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha2
    schema:
      openAPIV3Schema:
        description: Says which namespaces the operators of its namespace serve.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default:
              upgradeStrategy: Default
            description: With neither target namespaces nor a selector, the group serves all namespaces.
            properties:
              selector:
                description: Selects target namespaces, unless they are listed.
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
              serviceAccountName:
                description: Operators are installed with this account's rights.
                type: string
              staticProvidedAPIs:
                description: Keeps the annotation `olm.providedAPIs` as it is written.
                type: boolean
              targetNamespaces:
                items:
                  type: string
                type: array
              upgradeStrategy:
                default: Default
                description: "`Default`, or `TechPreviewUnsafeFailForward` to let an upgrade replace a failed version."
                enum:
                - Default
                - TechPreviewUnsafeFailForward
                type: string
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
              lastUpdated:
                type: string
              namespaces:
                description: The target namespaces; one empty string means all.
                items:
                  type: string
                type: array
              serviceAccountRef:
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
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
