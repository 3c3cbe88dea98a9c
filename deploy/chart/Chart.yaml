apiVersion: v2
name: olm-controller-manager
description: Installs and upgrades Kubernetes operators through the APIs of Operator Lifecycle Manager
type: application
version: 0.1.0
