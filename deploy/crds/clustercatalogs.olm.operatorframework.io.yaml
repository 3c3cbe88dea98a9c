apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustercatalogs.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    kind: ClusterCatalog
    listKind: ClusterCatalogList
    plural: clustercatalogs
    singular: clustercatalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.lastUnpacked
      name: LastUnpacked
      type: date
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A catalog of packages that ClusterExtensions can install.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A file-based catalog in an image.
            properties:
              availabilityMode:
                default: Available
                description: "`Available`, or `Unavailable` to stop serving it."
                enum:
                - Available
                - Unavailable
                type: string
              priority:
                default: 0
                description: Of two catalogs that offer a package, the higher wins.
                format: int32
                type: integer
              source:
                properties:
                  image:
                    properties:
                      pollIntervalMinutes:
                        description: How often to look for a new image. Unset means never.
                        format: int32
                        minimum: 1
                        type: integer
                      pullSecrets:
                        description: >-
                          Pull secrets for the catalog and its bundles. They are in the daemon's catalog
                          namespace, usually `olm`.
                        items:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        type: array
                      ref:
                        description: With a tag or a digest.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            must have a host, a path, and a tag or digest, such as
                            quay.io/operatorhubio/catalog:latest
                          rule: >-
                            self.matches(r'^[a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+(:[A-Za-z0-9_][A-Za-z0-9_.-]{0,126}|(:[A-Za-z0-9_.-]+)?@[A-Za-z][A-Za-z0-9+._-]*:[0-9A-Fa-f]{32,})$')
                    required:
                    - ref
                    type: object
                    x-kubernetes-validations:
                    - message: cannot specify pollIntervalMinutes while using digest-based image
                      rule: "!has(self.pollIntervalMinutes) || !self.ref.contains('@')"
                  type:
                    description: Always `Image`.
                    enum:
                    - Image
                    type: string
                required:
                - image
                - type
                type: object
            required:
            - source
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
                  required:
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastUnpacked:
                type: string
              observedGeneration:
                format: int64
                type: integer
              resolvedSource:
                description: The content that is served.
                properties:
                  image:
                    properties:
                      pollIntervalMinutes:
                        description: Never set.
                        format: int32
                        type: integer
                      ref:
                        description: With a digest.
                        type: string
                    type: object
                  type:
                    description: Always `Image`.
                    type: string
                type: object
              urls:
                properties:
                  base:
                    description: "`/api/v1/all` and `/api/v1/metas` follow this."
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
