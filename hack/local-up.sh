#!/usr/bin/env bash
# The demo: publishes a few operators, and installs, upgrades and rolls back one, on a local control plane.
# It prints each command before it runs it. The cluster then stays up until Ctrl-C, unless --exit is given.
#
# OLM_DAEMON, OLM_CLIENT and OLM_LOCAL_CLUSTER name binaries to use in the place of debug builds.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

# Explains the next command.
say() { printf '\n%s\n' "$*" | fmt -w 100; }

# Prints a command as a user would type it, and runs it. If it fails, so does the demo.
run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

publish_catalog() {
  say "An author turns an operator's plain manifests into a bundle. These three operators are from hack/demo."
  run kubectl olm bundle generate --package greeter --version 1.0.0 --channels stable \
    --deploy-dir greeter-1.0.0.yaml --output-dir bundles/greeter-1.0.0
  run kubectl olm bundle generate --package archiver --version 2.3.0 --channels stable \
    --deploy-dir archiver-2.3.0.yaml --output-dir bundles/archiver-2.3.0
  run kubectl olm bundle generate --package notebook --version 0.5.0 --channels stable \
    --deploy-dir notebook-0.5.0.yaml --output-dir bundles/notebook-0.5.0

  say "The bundles go into a catalog, which is an image in a registry."
  run kubectl olm catalog build bundles -t "$catalog_image" --base-image scratch
  run kubectl olm catalog push "$catalog_image"
}

install_operators() {
  say "A cluster's admin adds the catalog. This one is checked for a new image every two seconds."
  run kubectl olm catalog add samples "$catalog_image" --poll-interval 2s

  say "Its packages can now be searched by name, keyword, API or provider."
  run kubectl olm search sample

  say "An install first shows what it will add. Without -y, it would then ask whether to go on."
  run kubectl olm install archiver -y

  say "That operator will upgrade by itself. This one will wait until each upgrade is approved."
  run kubectl olm install greeter --approval Manual -y
}

upgrade_and_roll_back() {
  say "The author releases greeter 1.1.0, and pushes the catalog again."
  run kubectl olm bundle generate --package greeter --version 1.1.0 --channels stable \
    --deploy-dir greeter-1.1.0.yaml --output-dir bundles/greeter-1.1.0 --replaces greeter.v1.0.0
  run kubectl olm catalog build bundles -t "$catalog_image" --base-image scratch
  run kubectl olm catalog push "$catalog_image"

  say "The daemon notices the new version, and plans the upgrade."
  run kubectl -n greeter wait subscription/greeter '--for=jsonpath={.status.currentCSV}=greeter.v1.1.0' --timeout=2m
  run kubectl olm list --upgradable

  say "The admin sees what the upgrade changes, and approves it."
  run kubectl olm upgrade greeter -y

  say "If the new version disappoints, the admin goes back to the one before."
  run kubectl olm rollback greeter -y

  say "Behind these commands are OLM's usual objects, which kubectl shows too."
  run kubectl olm list
  run kubectl -n greeter get subscriptions,installplans,clusterserviceversions
}

open_console() {
  say "The cluster stays up until you press Ctrl-C. To type commands of your own, run this in another terminal:"
  printf '\n    export KUBECONFIG=%q PATH=%q:"%s"\n' "$KUBECONFIG" "$scratch/bin" "\$PATH"

  say "The web console shows the same operators, and notebook is left for you to install there." \
    "If no browser opens, open the address below."

  # Ctrl-C is the way to end the console, and no failure.
  trap 'exit 0' INT
  run kubectl olm console
}

# Makes a temporary folder to work in, with the sample manifests, and with the client as a plugin of kubectl.
enter_scratch_folder() {
  mkdir "$scratch/bin"
  ln -s "$(command -v kubectl)" "$scratch/bin/kubectl"
  ln -s "$OLM_CLIENT" "$scratch/bin/kubectl-olm"
  cp hack/demo/*.yaml "$scratch"
  cd "$scratch"

  # The caches of the client and of kubectl are deleted with the folder.
  export PATH=$scratch/bin:$PATH XDG_CACHE_HOME=$scratch/cache KUBECACHEDIR=$scratch/cache
}

# Sets KUBECONFIG and `catalog_image`. The cluster runs until its input closes, so it cannot outlive this script.
start_cluster() {
  say "Starting etcd, kube-apiserver, kube-controller-manager, an image registry and olm-controller-manager," \
    "all on loopback. The node is simulated: it reports pods as running, and runs none."

  local announcement
  coproc CLUSTER { trap '' INT && exec "$OLM_LOCAL_CLUSTER"; }
  cluster_pid=$! cluster_input=${CLUSTER[1]}
  read -r announcement <&"${CLUSTER[0]}" || die "the local cluster did not start."

  [[ $announcement =~ \"kubeconfig\":\"([^\"]+)\" ]]
  export KUBECONFIG=${BASH_REMATCH[1]}
  [[ $announcement =~ \"registry\":\"([^\"]+)\" ]]
  catalog_image=${BASH_REMATCH[1]}/samples:latest
}

clean_up() {
  if [[ -n ${cluster_pid:-} ]]; then
    say "Stopping the cluster."
    exec {cluster_input}>&-
    wait "$cluster_pid" || true
  fi
  rm -rf "$scratch"
}

use_control_plane_tools
OLM_DAEMON=$(daemon_binary)
OLM_CLIENT=$(client_binary)
OLM_LOCAL_CLUSTER=$(local_cluster_binary)
export OLM_DAEMON

scratch=$(mktemp -d -t olm-demo-XXXXXX)
trap clean_up EXIT

enter_scratch_folder
start_cluster
publish_catalog
install_operators
upgrade_and_roll_back
[[ ${1:-} == --exit ]] || open_console
