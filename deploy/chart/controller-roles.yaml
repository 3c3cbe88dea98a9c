# What each controller may do under --use-service-account-credentials, by alias.
# Watched kinds are read with the daemon's own identity, so they need no rule here.

# These grant operators whatever they ask for, so they share the daemon's role.
unrestricted: [clusterextension, csv, installplan, operatorgroup, revision]

# Added to each narrow role.
common:
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]

narrow:
  catalog:
    - apiGroups: [operators.coreos.com]
      resources: [catalogsources, catalogsources/status]
      verbs: [patch]
    - apiGroups: [""]
      resources: [namespaces]
      verbs: [get]
    - apiGroups: [discovery.k8s.io]
      resources: [endpointslices]
      verbs: [get, create, patch]
    - apiGroups: [networking.k8s.io]
      resources: [networkpolicies]
      verbs: [get, create, update, delete]
    - apiGroups: [""]
      resources: [pods, serviceaccounts, services]
      verbs: [get, list, create, patch, delete]

  subscription:
    - apiGroups: [operators.coreos.com]
      resources: [installplans, installplans/status, subscriptions, subscriptions/status]
      verbs: &all [get, list, watch, create, update, patch, delete, deletecollection]

  copiedcsv:
    - apiGroups: [operators.coreos.com]
      resources: [clusterserviceversions, clusterserviceversions/status]
      verbs: *all
    - apiGroups: [operators.coreos.com]
      resources: [olmconfigs/status]
      verbs: [patch]

  operatorcondition:
    - apiGroups: [operators.coreos.com]
      resources: [operatorconditions, operatorconditions/status]
      verbs: *all
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [rolebindings, roles]
      verbs: *all

  operator:
    - apiGroups: [operators.coreos.com]
      resources: [operators, operators/status]
      verbs: *all
    - apiGroups: [operators.coreos.com]
      resources: [clusterserviceversions, installplans, operatorconditions, subscriptions]
      verbs: [get, patch]
    - apiGroups: [""]
      resources: [configmaps, namespaces, secrets, serviceaccounts, services]
      verbs: [get, patch]
    - apiGroups: [apps]
      resources: [deployments]
      verbs: [get, patch]
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      verbs: [get, patch]
    - apiGroups: [apiregistration.k8s.io]
      resources: [apiservices]
      verbs: [get, patch]
    # The API server checks even a change of labels on these kinds for escalation.
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [clusterrolebindings, clusterroles, rolebindings, roles]
      verbs: [get, patch, bind, escalate]

  packageserver:
    - &front-create
      apiGroups: [""]
      resources: [endpoints, secrets, services]
      verbs: [create]
    - apiGroups: [""]
      resources: [endpoints, secrets, services]
      resourceNames: [olm-packageserver, olm-packageserver-cert, olm-attribution-key]
      verbs: [get, update, patch, delete]
    - &front-slices
      apiGroups: [discovery.k8s.io]
      resources: [endpointslices]
      verbs: [get, create, patch]
    - apiGroups: [apiregistration.k8s.io]
      resources: [apiservices]
      verbs: [create]
    - apiGroups: [apiregistration.k8s.io]
      resources: [apiservices]
      resourceNames: [v1.packages.operators.coreos.com]
      verbs: [get, update, patch, delete]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations]
      verbs: [create]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations]
      resourceNames: [olm-attribution]
      verbs: [get, update, delete]

  demo:
    - apiGroups: [operator.cloud.com]
      resources: [demoes, demoes/finalizers, demoes/status]
      verbs: *all
    - apiGroups: [apps]
      resources: [deployments]
      verbs: *all
    - apiGroups: [""]
      resources: [configmaps, services]
      verbs: *all
    - *front-create
    - *front-slices
    - apiGroups: [""]
      resources: [endpoints, secrets]
      resourceNames: [olm-webhook, olm-webhook-cert]
      verbs: [get, update, patch]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
      verbs: [create]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
      resourceNames: [olm-demo]
      verbs: [get, update, delete]
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      resourceNames: [demoes.operator.cloud.com]
      verbs: [patch]

  clustercatalog:
    - apiGroups: [olm.operatorframework.io]
      resources: [clustercatalogs, clustercatalogs/status]
      verbs: [patch]
    - *front-create
    - *front-slices
    - apiGroups: [""]
      resources: [endpoints, secrets, services]
      resourceNames: [catalogd-service, catalogd-service-cert]
      verbs: [get, update, patch, delete]

  metricscertificate:
    - apiGroups: [""]
      resources: [secrets]
      verbs: [create]
    - apiGroups: [""]
      resources: [secrets]
      resourceNames: [olm-controller-manager-metrics-cert]
      verbs: [get, update]

  takeover:
    - apiGroups: [operators.coreos.com]
      resources: [clusterserviceversions]
      resourceNames: [packageserver]
      verbs: [delete]
    - apiGroups: [""]
      resources: [configmaps]
      verbs: [get, create, update, delete]
