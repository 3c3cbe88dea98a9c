apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service_account.yaml
  # Written by `make manifests`.
  - role.yaml
  - role_binding.yaml
  - leader_election.yaml
  - metrics_reader_role.yaml
  # +scaffold:roles
