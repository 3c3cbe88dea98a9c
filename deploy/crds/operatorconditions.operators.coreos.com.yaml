apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: operatorconditions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: OperatorCondition
    listKind: OperatorConditionList
    plural: operatorconditions
    shortNames:
    - condition
    singular: operatorcondition
  scope: Namespaced
  versions:
  - name: v2
    schema:
      openAPIV3Schema:
        description: Lets an operator report its own state to OLM.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What an operator says about itself, such as that it must not be upgraded now.
            properties:
              conditions:
                description: Set by the operator.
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
              deployments:
                items:
                  type: string
                type: array
              overrides:
                description: Set by an admin. These win over what the operator says.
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
              serviceAccounts:
                items:
                  type: string
                type: array
            type: object
          status:
            properties:
              conditions:
                description: Those of the spec, and those that an operator of the v1 API writes here.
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
              copied:
                description: >-
                  The types of the conditions that were copied from the spec. They go when the
                  spec drops them.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1
    schema:
      openAPIV3Schema:
        description: Lets an operator report its own state to OLM.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What an operator says about itself, such as that it must not be upgraded now.
            properties:
              conditions:
                description: Set by the operator.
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
              deployments:
                items:
                  type: string
                type: array
              overrides:
                description: Set by an admin. These win over what the operator says.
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
              serviceAccounts:
                items:
                  type: string
                type: array
            type: object
          status:
            properties:
              conditions:
                description: Those of the spec, and those that an operator of the v1 API writes here.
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
              copied:
                description: >-
                  The types of the conditions that were copied from the spec. They go when the
                  spec drops them.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
