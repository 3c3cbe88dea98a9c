apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: Subscription
    listKind: SubscriptionList
    plural: subscriptions
    shortNames:
    - sub
    - subs
    singular: subscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: Package
      type: string
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .spec.channel
      name: Channel
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The package to install, and where its upgrades come from.
            properties:
              channel:
                description: The channel to follow. Empty means all channels, the default one first.
                type: string
              config:
                description: Overrides for all of the operator's Deployments.
                properties:
                  affinity:
                    description: Replaces each kind of affinity that it has. An empty one removes it.
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Added to the Deployments and pods. Existing keys win.
                    type: object
                  env:
                    description: Added to each container, replacing a variable of the same name.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  envFrom:
                    description: Added to each container.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Replaces the pods' node selector.
                    type: object
                  resources:
                    description: Replaces the resources of each container.
                    x-kubernetes-preserve-unknown-fields: true
                  selector:
                    description: Accepted, and without effect.
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    description: Added to the pods' tolerations.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Added to each container, replacing a mount of the same name.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumes:
                    description: Added to the pods, replacing a volume of the same name.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              installPlanApproval:
                description: "`Automatic` (the default) or `Manual`."
                type: string
              name:
                description: The package.
                type: string
              source:
                description: The CatalogSource that has the package.
                type: string
              sourceNamespace:
                description: "The namespace of that CatalogSource: this one, or the global catalog namespace."
                type: string
              startingCSV:
                description: The version to install first, in place of the channel's head.
                type: string
            required:
            - name
            - source
            - sourceNamespace
            type: object
          status:
            properties:
              catalogHealth:
                items:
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
                    healthy:
                      type: boolean
                    lastUpdated:
                      type: string
                  type: object
                type: array
              conditions:
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastHeartbeatTime:
                      type: string
                    lastTransitionTime:
                      type: string
                    lastUpdateTime:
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
              currentCSV:
                description: The version that the Subscription is at or is moving to.
                type: string
              installPlanGeneration:
                format: int64
                type: integer
              installPlanRef:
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
              installedCSV:
                type: string
              installplan:
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  uuid:
                    type: string
                type: object
              lastUpdated:
                type: string
              reason:
                type: string
              state:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
