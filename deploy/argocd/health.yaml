# Argo CD's health checks for the kinds that report Ready, Reconciling and Stalled. See docs/gitops.md.
data:
  resource.customizations.health.operators.coreos.com_Subscription: &ready |
    local health = { status = "Progressing", message = "Waiting for olm-controller-manager" }
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" then
        if condition.type == "Ready" then
          return { status = "Healthy", message = condition.message }
        elseif condition.type == "Stalled" then
          local awaited = condition.reason == "RequiresApproval"
          return { status = awaited and "Suspended" or "Degraded", message = condition.message }
        elseif condition.type == "Reconciling" then
          health.message = condition.message
        end
      end
    end
    return health
  resource.customizations.health.operators.coreos.com_CatalogSource: *ready
  resource.customizations.health.olm.operatorframework.io_ClusterExtension: *ready
  resource.customizations.health.olm.operatorframework.io_ClusterCatalog: *ready
  resource.customizations.health.operator.cloud.com_Demo: *ready
