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
