groups:
  - name: olm-controller-manager
    rules:
      - alert: OLMNoLeader
        expr: absent(leader_election_master_status{job="olm-controller-manager"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of olm-controller-manager leads, so no operator is installed or upgraded.

      # The window is longer than the longest backoff, so one failing object does not make it flap.
      - alert: OLMReconcileErrors
        expr: |
          sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="olm-controller-manager"}[30m]))
            / sum by (controller) (rate(controller_runtime_reconcile_total{job="olm-controller-manager"}[30m]))
            > 0.25
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Over a quarter of the reconciles of {{ $labels.controller }} fail.

      # Phase and reason are dropped, so a CSV that cycles through them still counts as stuck.
      # A Replacing one only waits for its successor, which has an alert of its own.
      - alert: OLMInstallStuck
        expr: max by (namespace, name) (csv_abnormal{job="olm-controller-manager", phase!="Replacing"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: ClusterServiceVersion {{ $labels.namespace }}/{{ $labels.name }} has not succeeded for 15 minutes.

      - alert: OLMCatalogNotReady
        expr: max by (namespace, name) (catalogsource_ready{job="olm-controller-manager"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: CatalogSource {{ $labels.namespace }}/{{ $labels.name }} has served nothing for 15 minutes.

      - alert: OLMCatalogStale
        expr: max by (namespace, name) (catalogsource_stale{job="olm-controller-manager"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: CatalogSource {{ $labels.namespace }}/{{ $labels.name }} cannot be read and serves its last good copy.

      # The reason and the version are dropped, so an extension that moves between them still counts as not ready.
      # One that awaits approval is as its admin wants it.
      - alert: OLMExtensionNotReady
        expr: max by (name) (clusterextension_ready{job="olm-controller-manager", reason!="RequiresApproval"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: ClusterExtension {{ $labels.name }} has not been ready for 15 minutes.

      - alert: OLMClusterCatalogNotReady
        expr: max by (name) (clustercatalog_ready{job="olm-controller-manager"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: ClusterCatalog {{ $labels.name }} has served nothing for 15 minutes.

      - alert: OLMClusterCatalogStale
        expr: max by (name) (clustercatalog_stale{job="olm-controller-manager"}) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: ClusterCatalog {{ $labels.name }} cannot be read and serves its last good copy.

      # Five weeks, so that a window on the first Saturday of each month raises no alert.
      - alert: OLMUpgradeHeldTooLong
        expr: |
          time() - min by (namespace, name, package) (
            subscription_upgrade_held_since_timestamp_seconds{job="olm-controller-manager"}
            or clusterextension_upgrade_held_since_timestamp_seconds{job="olm-controller-manager"}
          ) > 35 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: An upgrade of {{ $labels.package }} has been held for more than five weeks.

      - alert: OLMUpgradeRulesInvalid
        expr: |
          count by (namespace, name, package) (
            subscription_upgrade_held_since_timestamp_seconds{job="olm-controller-manager", reason="InvalidUpgradeRules"}
            or clusterextension_upgrade_held_since_timestamp_seconds{job="olm-controller-manager", reason="InvalidUpgradeRules"}
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: An upgrade of {{ $labels.package }} is held by a window or a duration that cannot be read.
