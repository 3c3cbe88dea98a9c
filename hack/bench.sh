#!/usr/bin/env bash
# Benchmarks the image of `make image` on a fresh hack/node-cluster, measures the floors on a second
# one, and prints the tables. Needs root.
#
#   hack/bench.sh [OPTION...] [SCENARIO...]     see test/bench/olm-bench --help
#
# RESULTS names the file that keeps the results (default _output/bench.jsonl). The recording from which
# the floors are measured is beside it. FLOORS=0 leaves the floors out, and FLOORS=only measures them
# from the last recording. COMPARE names another implementation's results, for ratios.
# shellcheck disable=SC2317 # The functions are called by the shell inside the cluster.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

archive=$OLM_OUTPUT/images/olm-controller-manager.tar
results=${RESULTS:-$OLM_OUTPUT/bench.jsonl}
recording=${results%.jsonl}.recording
floors=${FLOORS:-1}

[[ -f $archive ]] || die "$archive is missing. Build it with:" "make image"
[[ $floors =~ ^(0|1|only)$ ]] || die "unknown FLOORS \"$floors\"." "FLOORS takes: 0 1 only"
[[ $floors != only || -s $recording ]] || die "$recording is missing or empty." "Run the benchmark without FLOORS=only."

apply_manifests() {
  kubectl apply -f deploy/quickstart/crds.yaml
  kubectl wait --for=condition=Established -f deploy/quickstart/crds.yaml
  kubectl kustomize --load-restrictor=LoadRestrictionsNone test/e2e/overlays/quickstart | kubectl apply -f -
}

measure_daemon() {
  apply_manifests >/dev/null
  if ! kubectl -n olm rollout status deployment/olm-controller-manager --timeout=4m >&2 || ! test/bench/olm-bench "$@"; then
    kubectl -n olm logs deployment/olm-controller-manager --tail=60 >&2
    return 1
  fi
}

# This cluster lacks the daemon's image, so the daemon never starts.
measure_floors() {
  apply_manifests >/dev/null
  kubectl -n olm delete deployment/olm-controller-manager >/dev/null
  test/bench/olm-floor "$1"
}

export -f apply_manifests measure_daemon measure_floors
export CLUSTER_NAME=${CLUSTER_NAME:-olm-bench-$$}
# A scenario that fails does not lose the results of those before it.
status=0

if [[ $floors != only ]]; then
  rm -f "$recording"
  [[ $floors == 0 ]] || set -- --record "$recording" "$@"
  hack/node-cluster run --load localhost/olm-controller-manager:latest "$archive" \
    bash -euo pipefail -c 'measure_daemon "$@"' bench "$@" | tee "$results" >&2 || status=1
fi

if [[ -s $recording ]]; then
  hack/node-cluster run bash -euo pipefail -c 'measure_floors "$@"' bench "$recording" | tee -a "$results" >&2 || status=1
fi

test/bench/table "$results" ${COMPARE:+"$COMPARE"}
exit "$status"
