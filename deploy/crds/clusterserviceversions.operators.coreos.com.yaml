apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterserviceversions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: ClusterServiceVersion
    listKind: ClusterServiceVersionList
    plural: clusterserviceversions
    shortNames:
    - csv
    - csvs
    singular: clusterserviceversion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.displayName
      name: Display
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.release
      name: Release
      type: string
    - jsonPath: .spec.replaces
      name: Replaces
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One version of an operator that is installed in a namespace.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How to run one version of an operator, and what it provides and needs.
            properties:
              apiservicedefinitions:
                properties:
                  owned:
                    items:
                      description: >-
                        An API served by a CRD, or by an APIService of one of the operator's
                        Deployments.
                      properties:
                        containerPort:
                          format: int32
                          type: integer
                        deploymentName:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        version:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  required:
                    items:
                      description: >-
                        An API served by a CRD, or by an APIService of one of the operator's
                        Deployments.
                      properties:
                        containerPort:
                          format: int32
                          type: integer
                        deploymentName:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        version:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              customresourcedefinitions:
                properties:
                  owned:
                    items:
                      description: >-
                        An API served by a CRD, or by an APIService of one of the operator's
                        Deployments.
                      properties:
                        containerPort:
                          format: int32
                          type: integer
                        deploymentName:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        version:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  required:
                    items:
                      description: >-
                        An API served by a CRD, or by an APIService of one of the operator's
                        Deployments.
                      properties:
                        containerPort:
                          format: int32
                          type: integer
                        deploymentName:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        version:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              displayName:
                type: string
              install:
                properties:
                  spec:
                    properties:
                      clusterPermissions:
                        description: Rights across the cluster.
                        items:
                          properties:
                            rules:
                              items:
                                description: Verbs that are allowed on some resources or URLs.
                                properties:
                                  apiGroups:
                                    items:
                                      type: string
                                    type: array
                                  nonResourceURLs:
                                    items:
                                      type: string
                                    type: array
                                  resourceNames:
                                    items:
                                      type: string
                                    type: array
                                  resources:
                                    items:
                                      type: string
                                    type: array
                                  verbs:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                            serviceAccountName:
                              type: string
                          type: object
                        type: array
                      deployments:
                        items:
                          properties:
                            label:
                              additionalProperties:
                                type: string
                              description: Labels for the Deployment.
                              type: object
                            name:
                              type: string
                            spec:
                              description: A Deployment's spec.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                      permissions:
                        description: Rights in the operator's own and target namespaces.
                        items:
                          properties:
                            rules:
                              items:
                                description: Verbs that are allowed on some resources or URLs.
                                properties:
                                  apiGroups:
                                    items:
                                      type: string
                                    type: array
                                  nonResourceURLs:
                                    items:
                                      type: string
                                    type: array
                                  resourceNames:
                                    items:
                                      type: string
                                    type: array
                                  resources:
                                    items:
                                      type: string
                                    type: array
                                  verbs:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                            serviceAccountName:
                              type: string
                          type: object
                        type: array
                    type: object
                  strategy:
                    description: Only `deployment` is known.
                    type: string
                required:
                - strategy
                type: object
              installModes:
                description: Which sets of target namespaces the operator can serve.
                items:
                  properties:
                    supported:
                      type: boolean
                    type:
                      description: "`OwnNamespace`, `SingleNamespace`, `MultiNamespace` or `AllNamespaces`."
                      type: string
                  type: object
                type: array
              minKubeVersion:
                description: The lowest Kubernetes version that the operator runs on.
                type: string
              nativeAPIs:
                description: Built-in APIs that the cluster must serve.
                items:
                  description: The group, version and kind of an API.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    version:
                      type: string
                  type: object
                type: array
              replaces:
                description: The name of the ClusterServiceVersion that this one takes over from.
                type: string
              skips:
                description: >-
                  Versions that can upgrade straight to this one, and are never installed on the
                  way.
                items:
                  type: string
                type: array
              version:
                description: The operator's semantic version.
                type: string
              webhookdefinitions:
                items:
                  properties:
                    admissionReviewVersions:
                      items:
                        type: string
                      type: array
                    containerPort:
                      default: 443
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    conversionCRDs:
                      items:
                        type: string
                      type: array
                    deploymentName:
                      type: string
                    failurePolicy:
                      type: string
                    generateName:
                      type: string
                    matchPolicy:
                      type: string
                    objectSelector:
                      x-kubernetes-preserve-unknown-fields: true
                    reinvocationPolicy:
                      type: string
                    rules:
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    sideEffects:
                      type: string
                    targetPort:
                      x-kubernetes-preserve-unknown-fields: true
                    timeoutSeconds:
                      format: int32
                      type: integer
                    type:
                      description: "`ValidatingAdmissionWebhook`, `MutatingAdmissionWebhook` or `ConversionWebhook`."
                      enum:
                      - ValidatingAdmissionWebhook
                      - MutatingAdmissionWebhook
                      - ConversionWebhook
                      type: string
                    webhookPath:
                      type: string
                  type: object
                type: array
            required:
            - install
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              cause:
                description: Why the operator's pods do not run, if that is known.
                properties:
                  hint:
                    description: What to do about it, where that does not follow from the reason alone.
                    type: string
                  message:
                    type: string
                  reason:
                    type: string
                type: object
              certsLastUpdated:
                type: string
              certsRotateAt:
                type: string
              cleanup:
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The last 20 changes of phase or reason.
                items:
                  description: A change of phase or reason.
                  properties:
                    lastTransitionTime:
                      type: string
                    lastUpdateTime:
                      type: string
                    message:
                      type: string
                    phase:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              lastTransitionTime:
                type: string
              lastUpdateTime:
                type: string
              message:
                type: string
              phase:
                type: string
              reason:
                type: string
              requirementStatus:
                items:
                  description: Something that must exist before the operator is installed.
                  properties:
                    dependents:
                      items:
                        description: A part of a requirement, such as one rule that a ServiceAccount must be granted.
                        properties:
                          group:
                            type: string
                          kind:
                            type: string
                          message:
                            type: string
                          status:
                            type: string
                          uuid:
                            type: string
                          version:
                            type: string
                        type: object
                      type: array
                    group:
                      type: string
                    kind:
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    status:
                      type: string
                    uuid:
                      type: string
                    version:
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
