#!/usr/bin/env bash
# Prints a PATH-style list of folders that hold the named programs, fetching those that are missing:
#
#   PATH=$(hack/tools.sh etcd kube-apiserver):$PATH
#
# A program comes from KUBEBUILDER_ASSETS or PATH, else from conda-forge where a conda client
# exists, else from its makers' release, checked against their checksum. Nothing needs root.
#
#   hack/tools.sh --helm-for linux/arm64
#
# prints the path of the helm that goes into that platform's image.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

KUBERNETES_VERSION=${KUBERNETES_VERSION:-1.34.3}
ETCD_VERSION=3.5.21
HELM_VERSION=4.2.0
KUSTOMIZE_VERSION=5.8.1

# A name that ends in a version, such as cosign-2, stands for that version of the program alone. The
# two cosigns write different signatures, and Debian's skopeo is built without them.
declare -A CONDA_PACKAGE=(
  [cosign-2]=cosign=2.6.0
  [cosign-3]=cosign=3.0.4
  [etcd]=etcd=3.4.16
  [kube-apiserver]=kubernetes-server=$KUBERNETES_VERSION
  [kube-controller-manager]=kubernetes-server=$KUBERNETES_VERSION
  [kube-scheduler]=kubernetes-server=$KUBERNETES_VERSION
  [kubectl]=kubernetes-client=$KUBERNETES_VERSION
  [grpcurl]=grpcurl=1.9.3
  [helm]=kubernetes-helm=$HELM_VERSION
  [kustomize]=kustomize=$KUSTOMIZE_VERSION
  [mypy]=mypy=2.3.0
  [ruff]=ruff=0.16.9
  [shellcheck]=shellcheck=0.9.0
  [skopeo-1.22]=skopeo=1.22
)
declare -A INSTALL_COMMAND=(
  [docker-registry]="apt-get install docker-registry"
  [grpcurl]="go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3"
  [jq]="apt-get install jq"
  [mypy]="pipx install mypy"
  [openssl]="apt-get install openssl"
  [promtool]="apt-get install prometheus"
  [ruff]="pipx install ruff"
  [shellcheck]="apt-get install shellcheck"
  [time]="apt-get install time"
)

# Each from_* function prints the program's path, or nothing when that source does not have it.

from_machine() {
  if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/$1 ]]; then
    echo "$KUBEBUILDER_ASSETS/$1"
  else
    type -P "$1" || true
  fi
}

from_conda() {
  local name=${1%-[0-9]*} package=${CONDA_PACKAGE[$1]:-} client prefix
  [[ -n $package ]] || return 0
  prefix=$OLM_CACHE/conda/${package/=/-}
  if [[ ! -e $prefix/.complete ]]; then
    client=$(type -P micromamba mamba conda | head -n 1 || true)
    [[ -n $client ]] || return 0
    log "Installing $package from conda-forge"
    rm -rf "$prefix"
    if ! "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2; then
      log "conda-forge did not supply $package"
      return 0
    fi
    touch "$prefix/.complete"
  fi
  [[ -x $prefix/bin/$name ]] || die "conda-forge's $package has no $name."
  echo "$prefix/bin/$name"
}

download() {
  curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 --output "$2" "$1" ||
    die "could not download $1." "Put the program on PATH or in KUBEBUILDER_ASSETS."
}

# from_release NAME [PLATFORM]
from_release() {
  local name=$1 platform=${2:-$(host_platform)} arch version url checksums member='' folder expected actual
  arch=${platform#*/}
  case $name in
    kube-apiserver | kube-controller-manager | kube-scheduler | kubectl)
      version=$KUBERNETES_VERSION
      url=https://dl.k8s.io/release/v$version/bin/$platform/$name checksums=$url.sha256
      ;;
    etcd)
      version=$ETCD_VERSION member=etcd-v$ETCD_VERSION-linux-$arch/etcd
      url=https://github.com/etcd-io/etcd/releases/download/v$version/${member%/*}.tar.gz checksums=${url%/*}/SHA256SUMS
      ;;
    helm)
      version=$HELM_VERSION member=linux-$arch/helm
      url=https://get.helm.sh/helm-v$version-linux-$arch.tar.gz checksums=$url.sha256sum
      ;;
    kustomize)
      version=$KUSTOMIZE_VERSION member=kustomize
      url=https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v$version/kustomize_v${version}_linux_$arch.tar.gz
      checksums=${url%/*}/checksums.txt
      ;;
    *) return 0 ;;
  esac

  folder=$OLM_CACHE/releases/$name-$version-$arch
  if [[ ! -x $folder/$name ]]; then
    require curl "apt-get install curl"
    log "Downloading $url"
    mkdir -p "$folder"
    download "$checksums" "$folder/checksums"
    download "$url" "$folder/download"
    # A checksum file is either one bare digest or lines of "DIGEST  FILE".
    expected=$(awk -v file="${url##*/}" 'NF == 1 || $2 == file { print $1; exit }' "$folder/checksums")
    read -r actual _ < <(sha256sum <"$folder/download")
    [[ $actual == "$expected" ]] || die "$url has the SHA-256 $actual, but $checksums gives ${expected:-none}."
    if [[ -n $member ]]; then
      tar -xzOf "$folder/download" "$member" >"$folder/unpacked"
      mv "$folder/unpacked" "$folder/download"
    fi
    chmod +x "$folder/download"
    mv "$folder/download" "$folder/$name"
  fi
  echo "$folder/$name"
}

locate() {
  local name=$1 origin program
  for origin in from_machine from_conda from_release; do
    program=$("$origin" "$name")
    if [[ -n $program ]]; then
      realpath -s "$program"
      return
    fi
  done
  [[ $name != *-[0-9]* ]] ||
    die "$name is not on PATH." "Install micromamba, or link that version of ${name%-[0-9]*} into PATH as $name."
  [[ -n ${INSTALL_COMMAND[$name]:-} ]] || die "$name is not on PATH, and is not a program that this script can fetch."
  die "$name is not on PATH. Install it with:" "${INSTALL_COMMAND[$name]}"
}

# The image has no libraries, and must not change with the version of helm that a machine happens to have.
fits_image() {
  local headers
  headers=$(readelf --program-headers "$1" 2>/dev/null) && [[ $headers != *INTERP* ]] &&
    [[ $("$1" version --template '{{.Version}}') =~ ^v"$HELM_VERSION"($|\+) ]]
}

helm_for_image() {
  local platform=$1 origin program
  if [[ $platform == "$(host_platform)" ]]; then
    for origin in from_machine from_conda; do
      program=$("$origin" helm)
      if [[ -n $program ]] && fits_image "$program"; then
        realpath "$program"
        return
      fi
    done
  fi
  from_release helm "$platform"
}

# Prints a folder that holds the program and nothing else. Its own folder, /usr/bin say, would
# shadow unrelated programs at the front of PATH.
private_folder() {
  local name=$1 program=$2 digest folder
  read -r digest _ < <(sha256sum <<<"$program")
  folder=$OLM_CACHE/path/${digest:0:12}
  [[ $program != "$OLM_CACHE"/path/* ]] || folder=${program%/*}
  mkdir -p "$folder"
  [[ -L $folder/$name ]] || ln -s "$program" "$folder/$name"
  echo "$folder"
}

(($#)) || die "no program named." "Usage: hack/tools.sh NAME..."
mkdir -p "$OLM_CACHE"
exec {lock}>"$OLM_CACHE/lock"
flock "$lock"

if [[ $1 == --helm-for ]]; then
  helm_for_image "${2:?--helm-for needs a platform, such as linux/arm64}"
  exit
fi

folders=''
for name; do
  program=$(locate "$name")
  folders+=${folders:+:}$(private_folder "$name" "$program")
done
echo "$folders"
