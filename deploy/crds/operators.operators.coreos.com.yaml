apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: operators.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: Operator
    listKind: OperatorList
    plural: operators
    singular: operator
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Lists the objects that belong to one installed package.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: An Operator only lists what is installed, so it has nothing to set.
            type: object
          status:
            properties:
              components:
                properties:
                  labelSelector:
                    description: Selects the components.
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
                  refs:
                    items:
                      description: A reference to an object, with its conditions.
                      properties:
                        apiVersion:
                          type: string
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
                    type: array
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
