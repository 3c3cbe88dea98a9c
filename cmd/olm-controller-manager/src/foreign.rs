//! Flags of kube-controller-manager that mean nothing here. Ignoring one would hide a mistake.

/// How the names of the flags of kube-controller-manager's own controllers begin.
const CONTROLLER_FLAG_PREFIXES: &[&str] = &[
    "allocate-node-cidrs",
    "allow-untagged-cloud",
    "attach-detach-",
    "cidr-allocator-type",
    "cloud-",
    "cluster-cidr",
    "cluster-signing-",
    "concurrent-cron-job",
    "concurrent-daemonset",
    "concurrent-deployment",
    "concurrent-endpoint",
    "concurrent-ephemeralvolume",
    "concurrent-gc",
    "concurrent-horizontal",
    "concurrent-job",
    "concurrent-namespace",
    "concurrent-rc",
    "concurrent-replicaset",
    "concurrent-resource",
    "concurrent-service",
    "concurrent-statefulset",
    "concurrent-ttl",
    "concurrent-validating",
    "configure-cloud-routes",
    "disable-attach-detach-",
    "disable-force-detach-",
    "enable-dynamic-provisioning",
    "enable-garbage-collector",
    "enable-hostpath-provisioner",
    "endpoint",
    "external-cloud-volume-plugin",
    "flex-volume-",
    "horizontal-pod-autoscaler-",
    "large-cluster-size-threshold",
    "legacy-service-account-",
    "max-endpoints-per-slice",
    "mirroring-",
    "namespace-sync-period",
    "node-",
    "pv-recycler-",
    "pvclaimbinder-",
    "resource-quota-",
    "route-reconciliation-period",
    "secondary-node-eviction-rate",
    "service-account-private-key-file",
    "service-cluster-ip-range",
    "terminated-pod-gc-threshold",
    "unhealthy-zone-threshold",
    "volume-host-",
];

const PROFILER_FLAGS: &[&str] = &["profiling", "contention-profiling"];

/// Why such a flag is refused, as the end of a sentence that begins with its name.
pub fn refusal(flag: &str) -> Option<&'static str> {
    if CONTROLLER_FLAG_PREFIXES.iter().any(|prefix| flag.starts_with(prefix)) {
        Some("belongs to kube-controller-manager's own controllers, which this program does not run; remove it")
    } else if PROFILER_FLAGS.contains(&flag) {
        Some("is for Go's profiler, which this program does not have; remove it")
    } else {
        None
    }
}
