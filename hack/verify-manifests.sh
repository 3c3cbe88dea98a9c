#!/usr/bin/env bash
# Fails if the rendered files in deploy/ have drifted from their source, or the chart or kustomize tree is broken.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

use_tools helm kustomize
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

hack/update-manifests.sh "$work/fresh"
while read -r file; do
  diff -u "deploy/$file" "$work/fresh/$file" || die "deploy/$file is out of date: run hack/update-manifests.sh"
done < <(find "$work/fresh" -type f -printf '%P\n')

links=$(find deploy -type l)
[[ -z $links ]] || die "Flux leaves symbolic links out of what it fetches, so deploy/ may have none:" "$links"

# With these values the chart takes the branches that the rendered files leave out.
helm lint --strict deploy/chart --values deploy/chart/ci/everything-values.yaml &>"$work/lint" || die "$(<"$work/lint")"

for folder in deploy/kustomize/*/; do
  kustomize build "$folder" >/dev/null
done

cp -r deploy/kustomize "$work"
(cd "$work/kustomize/default" && kustomize edit set image localhost/olm-controller-manager=example.com/olm:v1)
kustomize build "$work/kustomize/default" >"$work/renamed.yaml"
if grep localhost/olm-controller-manager "$work/renamed.yaml"; then
  die "setting the image in deploy/kustomize leaves the default one in use"
fi
