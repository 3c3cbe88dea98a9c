# What each controller may do under --use-service-account-credentials, by alias.
# Watched kinds are read with the daemon's own identity, so they need no rule here.

# These grant operators whatever they ask for, so they share the daemon's role.
unrestricted: [csv, installplan, operatorgroup]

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
      resources: [configmaps, namespaces, secrets]
      verbs: [get]
    - apiGroups: [""]
      resources: [pods, serviceaccounts, services]
      verbs: [get, list, create, patch, delete]

  subscription:
    - apiGroups: [operators.coreos.com]
      resources: [installplans, installplans/status, subscriptions, subscriptions/status]
      verbs: &all [get, list, watch, create, update, patch, delete, deletecollection]
    - apiGroups: [operators.coreos.com]
      resources: [clusterserviceversions]
      verbs: [get, list]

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
      resources: [configmaps, secrets, serviceaccounts, services]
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
