apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: installplans.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: InstallPlan
    listKind: InstallPlanList
    plural: installplans
    shortNames:
    - ip
    singular: installplan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterServiceVersionNames[0]
      name: CSV
      type: string
    - jsonPath: .spec.approval
      name: Approval
      type: string
    - jsonPath: .spec.approved
      name: Approved
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The objects to write in order to install or upgrade the operators of a
          namespace.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The versions to install, and whether that is allowed yet.
            properties:
              approval:
                description: "`Automatic` or `Manual`."
                type: string
              approved:
                description: Set to true to start a Manual plan.
                type: boolean
              clusterServiceVersionNames:
                items:
                  type: string
                type: array
              generation:
                description: Counts the plans of a namespace.
                format: int64
                type: integer
              source:
                type: string
              sourceNamespace:
                type: string
            required:
            - approval
            - approved
            - clusterServiceVersionNames
            type: object
          status:
            properties:
              attenuatedServiceAccountRef:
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
              bundleLookups:
                items:
                  description: A bundle that is yet to be unpacked into steps.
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
                    identifier:
                      type: string
                    path:
                      type: string
                    properties:
                      type: string
                    replaces:
                      type: string
                  type: object
                type: array
              catalogSources:
                items:
                  type: string
                type: array
              cause:
                description: Why the last attempt failed, if a person can mend that.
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
              message:
                type: string
              phase:
                type: string
              plan:
                items:
                  description: One object to write.
                  properties:
                    optional:
                      type: boolean
                    resolving:
                      description: The ClusterServiceVersion that the step belongs to.
                      type: string
                    resource:
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        manifest:
                          description: The object as JSON, or a reference to it by digest.
                          type: string
                        name:
                          type: string
                        sourceName:
                          type: string
                        sourceNamespace:
                          type: string
                        version:
                          type: string
                      type: object
                    status:
                      type: string
                  type: object
                type: array
              startTime:
                type: string
              summary:
                description: What a Manual plan changes, new rights first.
                items:
                  properties:
                    text:
                      type: string
                    topic:
                      type: string
                  type: object
                type: array
              verifications:
                additionalProperties:
                  description: >-
                    How content met the daemon's signature policy. A daemon that has no policy does
                    not set it.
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
                description: >-
                  How each bundle met the signature policy, by the name of its
                  ClusterServiceVersion.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
