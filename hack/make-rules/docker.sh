#!/usr/bin/env bash
# Builds or pushes the image of build/Dockerfile: docker.sh build|push|buildx
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

engine=${CONTAINER_TOOL:-docker}
command -v "$engine" >/dev/null ||
  die "$engine is not on PATH." "Name another engine in CONTAINER_TOOL, or use \`make image\`, which needs none."

# The build context has no .git, so the stamps travel as build arguments.
load_version
arguments=(--file build/Dockerfile --tag "$OLM_IMAGE")
while read -r override; do
  arguments+=(--build-arg "$override")
done < <(version_overrides)

case ${1:-} in
  build) "$engine" build "${arguments[@]}" . ;;
  push) "$engine" push "$OLM_IMAGE" ;;
  buildx)
    KUBE_BUILD_PLATFORMS=${KUBE_BUILD_PLATFORMS:-${SUPPORTED_PLATFORMS[*]}}
    load_platforms
    "$engine" buildx build --push --platform "$(IFS=, && echo "${PLATFORMS[*]}")" "${arguments[@]}" .
    ;;
  *) die "unknown action \"${1:-}\"." "The actions are: build push buildx" ;;
esac
