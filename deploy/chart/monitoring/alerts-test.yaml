rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a handover is quiet, and standbys alone are not
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="olm-controller-manager", pod="a"}
        values: 1x9 0x30
      - series: leader_election_master_status{job="olm-controller-manager", pod="b"}
        values: 0x11 1x8 0x19
      - series: leader_election_master_status{job="kube-scheduler"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 11m, alertname: OLMNoLeader}
      - {eval_time: 20m, alertname: OLMNoLeader}
      - eval_time: 27m
        alertname: OLMNoLeader
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of olm-controller-manager leads, so no operator is installed or upgraded.

  - name: a daemon that is not scraped has no leader
    interval: 1m
    alert_rule_test:
      - {eval_time: 6m, alertname: OLMNoLeader, exp_alerts: *no-leader}

  - name: only a controller that keeps failing is reported
    interval: 1m
    input_series:
      - series: controller_runtime_reconcile_errors_total{job="olm-controller-manager", controller="csv"}
        values: 0+5x60
      - series: controller_runtime_reconcile_total{job="olm-controller-manager", controller="csv", result="error"}
        values: 0+5x60
      - series: controller_runtime_reconcile_total{job="olm-controller-manager", controller="csv", result="success"}
        values: 0+5x60
      - series: controller_runtime_reconcile_errors_total{job="olm-controller-manager", controller="catalog"}
        values: 0+1x60
      - series: controller_runtime_reconcile_total{job="olm-controller-manager", controller="catalog", result="error"}
        values: 0+1x60
      - series: controller_runtime_reconcile_total{job="olm-controller-manager", controller="catalog", result="success"}
        values: 0+9x60
      - series: controller_runtime_reconcile_errors_total{job="olm-controller-manager", controller="demo"}
        values: 0 3x59
      - series: controller_runtime_reconcile_total{job="olm-controller-manager", controller="demo", result="error"}
        values: 0 3x59
    alert_rule_test:
      - {eval_time: 20m, alertname: OLMReconcileErrors}
      - eval_time: 35m
        alertname: OLMReconcileErrors
        exp_alerts:
          - exp_labels: {severity: warning, controller: csv}
            exp_annotations:
              summary: Over a quarter of the reconciles of csv fail.

  - name: an install is stuck across phases, unless it finishes or is being replaced
    interval: 1m
    input_series:
      - series: csv_abnormal{job="olm-controller-manager", namespace="team", name="stuck.v2", phase="Installing"}
        values: 1x9 stale
      - series: csv_abnormal{job="olm-controller-manager", namespace="team", name="stuck.v2", phase="Failed"}
        values: _x10 1x10
      - series: csv_abnormal{job="olm-controller-manager", namespace="team", name="stuck.v1", phase="Replacing"}
        values: 1x20
      - series: csv_abnormal{job="olm-controller-manager", namespace="team", name="slow.v1", phase="Installing"}
        values: 1x12 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: OLMInstallStuck}
      - eval_time: 16m
        alertname: OLMInstallStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, name: stuck.v2}
            exp_annotations:
              summary: ClusterServiceVersion team/stuck.v2 has not succeeded for 15 minutes.

  - name: a catalog that never loads is reported, and a slow one is not
    interval: 1m
    input_series:
      - series: catalogsource_ready{job="olm-controller-manager", namespace="olm", name="broken"}
        values: 0x20
      - series: catalogsource_ready{job="olm-controller-manager", namespace="olm", name="slow"}
        values: 0x9 1x10
    alert_rule_test:
      - {eval_time: 9m, alertname: OLMCatalogNotReady}
      - eval_time: 16m
        alertname: OLMCatalogNotReady
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm, name: broken}
            exp_annotations:
              summary: CatalogSource olm/broken has served nothing for 15 minutes.

  - name: a long registry outage is reported once for all replicas, and a short one is not
    interval: 1m
    input_series:
      - series: catalogsource_stale{job="olm-controller-manager", namespace="olm", name="gone", pod="a"}
        values: 1x70
      - series: catalogsource_stale{job="olm-controller-manager", namespace="olm", name="gone", pod="b"}
        values: 1x70
      - series: catalogsource_stale{job="olm-controller-manager", namespace="olm", name="back", pod="a"}
        values: 1x30 0x39
    alert_rule_test:
      - {eval_time: 30m, alertname: OLMCatalogStale}
      - eval_time: 65m
        alertname: OLMCatalogStale
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olm, name: gone}
            exp_annotations:
              summary: CatalogSource olm/gone cannot be read and serves its last good copy.

  - name: an extension is not ready across reasons, unless it finishes or awaits approval
    interval: 1m
    input_series:
      - series: clusterextension_ready{job="olm-controller-manager", name="broken", reason="OperatorUnhealthy"}
        values: 0x9 stale
      - series: clusterextension_ready{job="olm-controller-manager", name="broken", reason="RolledBack"}
        values: _x10 0x10
      - series: clusterextension_ready{job="olm-controller-manager", name="slow", reason="Installing"}
        values: 0x12 stale
      - series: clusterextension_ready{job="olm-controller-manager", name="slow", reason="Installed"}
        values: _x13 1x7
      - series: clusterextension_ready{job="olm-controller-manager", name="manual", reason="RequiresApproval"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: OLMExtensionNotReady}
      - eval_time: 16m
        alertname: OLMExtensionNotReady
        exp_alerts:
          - exp_labels: {severity: warning, name: broken}
            exp_annotations:
              summary: ClusterExtension broken has not been ready for 15 minutes.

  - name: a ClusterCatalog that never loads or stays stale is reported, and a passing fault is not
    interval: 1m
    input_series:
      - series: clustercatalog_ready{job="olm-controller-manager", name="broken"}
        values: 0x70
      - series: clustercatalog_ready{job="olm-controller-manager", name="slow"}
        values: 0x9 1x60
      - series: clustercatalog_stale{job="olm-controller-manager", name="gone"}
        values: 1x70
      - series: clustercatalog_stale{job="olm-controller-manager", name="back"}
        values: 1x30 0x39
    alert_rule_test:
      - {eval_time: 9m, alertname: OLMClusterCatalogNotReady}
      - eval_time: 16m
        alertname: OLMClusterCatalogNotReady
        exp_alerts:
          - exp_labels: {severity: warning, name: broken}
            exp_annotations:
              summary: ClusterCatalog broken has served nothing for 15 minutes.
      - {eval_time: 30m, alertname: OLMClusterCatalogStale}
      - eval_time: 65m
        alertname: OLMClusterCatalogStale
        exp_alerts:
          - exp_labels: {severity: warning, name: gone}
            exp_annotations:
              summary: ClusterCatalog gone cannot be read and serves its last good copy.

  # The test's clock starts at 0, so a hold that began at -3020400 has an hour left of its five weeks.
  - name: an upgrade is reported after five weeks across reasons, and a mistake in its rules after an hour
    interval: 1m
    input_series:
      - series: subscription_upgrade_held_since_timestamp_seconds{job="olm-controller-manager", namespace="team", name="db", package="db", reason="DenyWindow"}
        values: -3020400x89 stale
      - series: subscription_upgrade_held_since_timestamp_seconds{job="olm-controller-manager", namespace="team", name="db", package="db", reason="Suspended"}
        values: _x90 -3020400x40
      - series: clusterextension_upgrade_held_since_timestamp_seconds{job="olm-controller-manager", name="old", package="cache", reason="NewRights"}
        values: -3020400x130
      - series: clusterextension_upgrade_held_since_timestamp_seconds{job="olm-controller-manager", name="typo", package="web", reason="InvalidUpgradeRules"}
        values: 0x130
    alert_rule_test:
      - {eval_time: 110m, alertname: OLMUpgradeHeldTooLong}
      - eval_time: 125m
        alertname: OLMUpgradeHeldTooLong
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, name: db, package: db}
            exp_annotations:
              summary: An upgrade of db has been held for more than five weeks.
          - exp_labels: {severity: warning, name: old, package: cache}
            exp_annotations:
              summary: An upgrade of cache has been held for more than five weeks.
      - {eval_time: 50m, alertname: OLMUpgradeRulesInvalid}
      - eval_time: 65m
        alertname: OLMUpgradeRulesInvalid
        exp_alerts:
          - exp_labels: {severity: warning, name: typo, package: web}
            exp_annotations:
              summary: An upgrade of web is held by a window or a duration that cannot be read.
