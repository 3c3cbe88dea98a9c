//! The kubeconfigs and identity flags that the client takes.
