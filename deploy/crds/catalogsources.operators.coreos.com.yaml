apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: catalogsources.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: CatalogSource
    listKind: CatalogSourceList
    plural: catalogsources
    shortNames:
    - catsrc
    singular: catalogsource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.displayName
      name: Display
      type: string
    - jsonPath: .spec.sourceType
      name: Type
      type: string
    - jsonPath: .spec.publisher
      name: Publisher
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A catalog of operators that Subscriptions can install.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A catalog in an image, in a ConfigMap, or behind a gRPC address.
            properties:
              address:
                description: "`host:port` of a registry server. It wins over `image`."
                type: string
              configMap:
                type: string
              description:
                type: string
              displayName:
                type: string
              grpcPodConfig:
                description: Settings of the catalog's pod, where it has one.
                properties:
                  affinity:
                    x-kubernetes-preserve-unknown-fields: true
                  extractContent:
                    description: Treats the image as data.
                    properties:
                      cacheDir:
                        type: string
                      catalogDir:
                        description: The folder of the file-based catalog.
                        type: string
                    type: object
                  memoryTarget:
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    additionalProperties:
                      type: string
                    type: object
                  priorityClassName:
                    type: string
                  securityContextConfig:
                    description: "`legacy` or `restricted`."
                    enum:
                    - legacy
                    - restricted
                    type: string
                  tolerations:
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              icon:
                x-kubernetes-preserve-unknown-fields: true
              image:
                type: string
              priority:
                description: Dependencies are taken from catalogs of higher priority first.
                format: int64
                type: integer
              publisher:
                type: string
              runAsRoot:
                type: boolean
              secrets:
                description: Pull secrets in this namespace, for the catalog and its bundles.
                items:
                  type: string
                type: array
              sourceType:
                description: "`grpc` for an image or address; `configmap` or `internal` for a ConfigMap."
                type: string
              updateStrategy:
                properties:
                  registryPoll:
                    properties:
                      interval:
                        description: How often to look for a new image, such as `45m`.
                        type: string
                    type: object
                type: object
            required:
            - sourceType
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
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              configMapReference:
                properties:
                  lastUpdateTime:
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
              connectionState:
                properties:
                  address:
                    type: string
                  lastConnect:
                    type: string
                  lastObservedState:
                    type: string
                type: object
              latestImageRegistryPoll:
                type: string
              message:
                type: string
              observedGeneration:
                format: int64
                type: integer
              reason:
                type: string
              registryService:
                properties:
                  createdAt:
                    type: string
                  port:
                    type: string
                  protocol:
                    type: string
                  serviceName:
                    type: string
                  serviceNamespace:
                    type: string
                type: object
              verification:
                description: How the content that is served met the signature policy.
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
