# The entry points. The work is done by the scripts in hack/; docs/building.md is the manual.
# Variables given on the command line reach the scripts through the environment.

RULES := hack/make-rules

.DEFAULT_GOAL := all
.NOTPARALLEL:
.PHONY: $(shell sed -n 's/^\([a-z0-9-]*\):.*/\1/p' Makefile)

##@ Build

all: ## Build into _output/bin [WHAT= KUBE_BUILD_PLATFORMS= DBG=1 PROFILE=quick]
	@$(RULES)/build.sh
build: all ## The same as all
release: ## Pack tarballs, a krew manifest and checksums into _output/release [KUBE_BUILD_PLATFORMS= RELEASE_URL=]
	@$(RULES)/release.sh
image: ## Make the OCI image without an engine [IMG= KUBE_BUILD_PLATFORMS= PUSH=1 INSECURE=1]
	@$(RULES)/image.sh
docker-build: ## Build the image with Docker [IMG= CONTAINER_TOOL=]
	@$(RULES)/docker.sh build
docker-push: ## Push the image of docker-build [IMG=]
	@$(RULES)/docker.sh push
docker-buildx: ## Build and push a multi-arch image with Docker [IMG= KUBE_BUILD_PLATFORMS=]
	@$(RULES)/docker.sh buildx
demo-bundle: ## Write Demo's bundle to _output/demo-bundle [IMG= VERSION= REPLACES= BUNDLE_IMG= PUSH=1 INSECURE=1]
	@$(RULES)/demo-bundle.sh
clean: ## Delete _output and Cargo's artefacts
	rm -rf _output
	cargo clean

##@ Try and test

demo: ## Show the commands that install, upgrade and roll back an operator, on a local control plane [EXIT=1]
	@hack/local-up.sh $(if $(filter 1,$(EXIT)),--exit)
test: ## Run the unit and integration tests [ARGS=]
	@$(RULES)/test.sh default $(ARGS)
test-corpus: ## Install chosen published operators [OLM_SHARED= ARGS=]
	@$(RULES)/test.sh corpus $(ARGS)
test-whole-corpus: ## Run the tests over the whole corpus [OLM_SHARED= ARGS=]
	@$(RULES)/test.sh whole-corpus $(ARGS)
test-faults: ## Run the tests that inject faults [ARGS=]
	@$(RULES)/test.sh faults $(ARGS)
test-upgrade: ## Move running operators from the last release to this checkout [OLM_RELEASED_BIN= OLM_SHARED= ARGS=]
	@$(RULES)/test.sh upgrade $(ARGS)
test-signatures: ## Exchange signatures with the real cosign 2, cosign 3 and skopeo [ARGS=]
	@$(RULES)/test.sh signatures $(ARGS)
test-fuzz: ## Fuzz the catalog and CEL readers under a memory cap [FUZZ_SECONDS= FUZZ_SEED= ARGS=]
	@hack/fuzz.sh $(ARGS)
test-authoring: ## Test the client's authoring commands on the corpus [OLM_SHARED= ARGS=]
	@hack/authoring-test.sh $(ARGS)
test-console: ## Test the web console in Chromium [OLM_SHARED= ARGS=]
	@hack/console-test.sh $(ARGS)
test-scaffold: ## Follow the tutorial, and build and test a scaffolded project [ARGS=]
	@hack/scaffold-test.sh $(ARGS)
test-cross: ## Build the other platforms and test them under qemu [KUBE_BUILD_PLATFORMS= ARGS=]
	@$(RULES)/test.sh cross $(ARGS)
test-e2e: image ## Test the image on a real node; needs root [PROFILE=quick]
	@$(RULES)/build.sh cmd/kubectl-olm
	@hack/e2e.sh
test-e2e-kills: image ## Take a chart through its life on a real node, with a kill after each write; needs root [PROFILE=quick]
	@hack/e2e.sh chart_kills
test-corpus-node: image ## Install the published operators that have webhooks on a real node; needs root [OLM_SHARED= PROFILE=quick]
	@hack/corpus-node.sh
test-air-gap: image ## Mirror published operators through a folder to a real node, and upgrade one; needs root [OLM_SHARED= PROFILE=quick]
	@$(RULES)/build.sh cmd/kubectl-olm
	@CLUSTER_HOSTS_DIR=1 hack/corpus-node.sh air_gap
bench: ## Benchmark the release image on a real node, against the cluster's own floors; needs root [SCENARIOS= COMPARE= FLOORS=0]
	@PROFILE=release DBG= $(RULES)/image.sh
	@hack/bench.sh $(SCENARIOS)
bench-shapes: ## The same for published operators, ClusterExtensions and a standby's takeover; needs root [OLM_SHARED=]
	@$(MAKE) -s bench RESULTS=_output/bench-shapes.jsonl SCENARIOS='corpus extensions takeover'
bench-scale: ## The same at ten times the size, with pods simulated; needs root [SCENARIOS= FLOORS=0]
	@$(MAKE) -s bench RESULTS=_output/bench-scale.jsonl \
	  SCENARIOS='--scale=10 --simulate $(or $(SCENARIOS),install burst fanout overtake restart)'
test-soak: ## Churn for 30 minutes on a real node, and check that memory and open files level off; needs root
	@python3 test/bench/test_trend.py --quiet
	@$(MAKE) -s bench RESULTS=_output/soak.jsonl SCENARIOS=soak
bench-client: ## Benchmark the release client against jq and kubectl [SCENARIOS=]
	@PROFILE=release DBG= WHAT= KUBE_BUILD_PLATFORMS= $(RULES)/build.sh
	@tools=$$(hack/tools.sh etcd kube-apiserver kube-controller-manager kubectl jq time) && \
	  PATH=$$tools:$$PATH test/bench/client-bench $(SCENARIOS)
bench-mirror: ## Benchmark the release client's mirror against skopeo sync, with 2 GiB of images
	@PROFILE=release DBG= WHAT= KUBE_BUILD_PLATFORMS= $(RULES)/build.sh
	@tools=$$(hack/tools.sh docker-registry skopeo time) && PATH=$$tools:$$PATH test/bench/mirror-bench

##@ Develop

fmt: ## Format the Rust code
	cargo fmt --all
vet: ## Run clippy with warnings denied
	@hack/verify-clippy.sh
verify: ## Run the linters and check that generated files are current [WHAT=]
	@$(RULES)/verify.sh
verify-reproducible: ## Build twice from clean and compare the bytes [KUBE_BUILD_PLATFORMS=]
	@hack/verify-reproducible.sh
generate: ## Regenerate deploy/crds, the webhook configurations and docs/flags.md
	@hack/update-generated.sh
manifests: generate ## Regenerate those, and every manifest in deploy/
	@hack/update-manifests.sh
envtest: ## Link a control plane's programs into _output/tools, for KUBEBUILDER_ASSETS
	@$(RULES)/link-tools.sh etcd kube-apiserver kube-controller-manager kubectl
kustomize: ## Link kustomize into _output/tools
	@$(RULES)/link-tools.sh kustomize
help: ## List the targets
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z0-9-]+:.*## / { printf "  %-20s %s\n", $$1, $$2 }' Makefile

##@ Act on the cluster of the current kubeconfig

install: ## Apply the CRDs
	@$(RULES)/cluster.sh install
uninstall: ## Delete the CRDs, and with them every object of their kinds
	@$(RULES)/cluster.sh uninstall
deploy: ## Apply the CRDs and the daemon [IMG= CERT_MANAGER=1]
	@$(RULES)/cluster.sh deploy
undeploy: ## Delete the daemon and its RBAC; namespaces, CRDs and operators stay
	@$(RULES)/cluster.sh undeploy
run: ## Run a debug daemon on this machine [ARGS= WEBHOOK_PORT= WEBHOOK_CERT_DIR=]
	@$(RULES)/run.sh $(ARGS)
dev: ## Point Demo's webhooks at this machine, for run [ADDRESS= WEBHOOK_PORT= WEBHOOK_CERT_DIR= CERT_MANAGER=1]
	@$(RULES)/dev.sh dev
undev: ## Undo dev [WEBHOOK_CERT_DIR=]
	@$(RULES)/dev.sh undev
