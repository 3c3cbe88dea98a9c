# shellcheck shell=bash
# The version stamps, from git or from the file that `git archive` fills in.
# shellcheck disable=SC2034 # The variables are for the callers.

# An archive unpacked inside another repository must not take that repository's version.
in_git_checkout() {
  [[ -e $OLM_ROOT/.git ]] && git rev-parse --verify --quiet HEAD >/dev/null
}

# semver_of DESCRIPTION COMMIT: `git describe` output, which may be empty, as a semantic version.
semver_of() {
  local description=$1 commit=$2
  if [[ $description =~ ^(v[^-]+-.+)-([0-9]+)-g[0-9a-f]{14,}$ ]]; then
    echo "${BASH_REMATCH[1]}.${BASH_REMATCH[2]}+${commit:0:14}"
  elif [[ $description =~ ^(v[^-]+-[0-9]+)-g[0-9a-f]{14,}$ ]]; then
    echo "${BASH_REMATCH[1]}+${commit:0:14}"
  elif [[ $description == v* ]]; then
    echo "$description"
  else
    echo "v$(sed -n '/^version = /{s/.*"\(.*\)".*/\1/p;q}' Cargo.toml)-dev${commit:++${commit:0:14}}"
  fi
}

# Sets the variables named in VERSION_STAMPS, and BUILD_EPOCH, without exporting them: a stamp that
# reached a debug build would recompile the daemon after every commit.
VERSION_STAMPS=(OLM_GIT_{VERSION,COMMIT,TREE_STATE,MAJOR,MINOR} OLM_BUILD_DATE)
load_version() {
  local commit='' epoch=0 description='' state=archive
  if in_git_checkout; then
    commit=$(git rev-parse HEAD)
    epoch=$(git log -1 --no-show-signature --format=%ct)
    description=$(git describe --tags --match 'v[0-9]*' --abbrev=14 2>/dev/null || true)
    state=clean
    [[ -z $(git --no-optional-locks status --porcelain) ]] || state=dirty
  elif ! grep -q Format: hack/lib/archive-stamp; then
    read -r commit epoch description <hack/lib/archive-stamp
  fi

  OLM_GIT_COMMIT=${KUBE_GIT_COMMIT:-${commit:-unknown}}
  OLM_GIT_TREE_STATE=${KUBE_GIT_TREE_STATE:-$state}
  OLM_GIT_VERSION=$(semver_of "$description" "${KUBE_GIT_COMMIT:-$commit}")
  [[ $OLM_GIT_TREE_STATE != dirty ]] || OLM_GIT_VERSION+=-dirty
  OLM_GIT_VERSION=${KUBE_GIT_VERSION:-$OLM_GIT_VERSION}

  [[ $OLM_GIT_VERSION =~ ^v([0-9]+)\.([0-9]+)\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$ ]] ||
    die "the version \"$OLM_GIT_VERSION\" is not of the form v1.2.3[-pre][+build]." \
      "Correct the tag, or set KUBE_GIT_VERSION."
  OLM_GIT_MAJOR=${KUBE_GIT_MAJOR:-${BASH_REMATCH[1]}}
  # As in Kubernetes, a "+" after the minor version marks a build that is not a release.
  OLM_GIT_MINOR=${KUBE_GIT_MINOR:-${BASH_REMATCH[2]}${BASH_REMATCH[3]:++}}

  BUILD_EPOCH=${SOURCE_DATE_EPOCH:-$epoch}
  [[ $BUILD_EPOCH =~ ^[0-9]+$ ]] ||
    die "SOURCE_DATE_EPOCH must be a number of seconds, not \"$BUILD_EPOCH\"."
  OLM_BUILD_DATE=$(date -u -d "@$BUILD_EPOCH" +%Y-%m-%dT%H:%M:%SZ)
}

# Prints, as NAME=VALUE lines, the overrides that give a copy of the source this tree's stamps.
version_overrides() {
  printf '%s\n' "KUBE_GIT_VERSION=$OLM_GIT_VERSION" "KUBE_GIT_COMMIT=$OLM_GIT_COMMIT" \
    "KUBE_GIT_TREE_STATE=$OLM_GIT_TREE_STATE" "KUBE_GIT_MAJOR=$OLM_GIT_MAJOR" \
    "KUBE_GIT_MINOR=$OLM_GIT_MINOR" "SOURCE_DATE_EPOCH=$BUILD_EPOCH"
}
