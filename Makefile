# `make help` lists the targets. The benchmarks' are in scripts/bench.mk.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

# Programs that are not on PATH are installed here.
export TOOLS_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lustre-agent/tools
export PATH := $(PATH):$(TOOLS_DIR)/bin:/usr/sbin:/sbin

# KUBERNETES_VERSION, such as 1.30, puts that version's programs ahead of any on PATH.
# go test does not know which programs a cached result came from, so the cache is not used then.
ifdef KUBERNETES_VERSION
export KUBERNETES_VERSION
export PATH := $(TOOLS_DIR)/kubernetes-$(KUBERNETES_VERSION)/bin:$(PATH)
override TESTFLAGS += -count=1
endif

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

# The long runs keep their logs here, and their record of the parts that have passed.
export RESULTS ?= .cache/results

# The lab needs root. Root keeps its own build cache, and only reads the user's modules.
AS_ROOT = $(if $(filter 0,$(shell id -u)),env,sudo env "PATH=$$PATH" "GOFLAGS=$$GOFLAGS" CGO_ENABLED=0 \
	GOMODCACHE=$(shell go env GOMODCACHE) LUSTRE_DIST=$(LUSTRE_DIST) LAB_CACHE=$(LAB_CACHE) \
	KUBERNETES_VERSION=$(KUBERNETES_VERSION) RESULTS=$(RESULTS) RESUME=$(RESUME) JOBS=$(JOBS))

.PHONY: help build clean tools test test-unit test-race test-cluster test-kernel test-lustre need-lustre demo lint generate check-generated
.PHONY: playground playground-break playground-heal check-api image push dist release check-release

help: ## List the targets
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z][a-z0-9-]*:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

##@ Build and try

# gRPC's trace pages use templates, which make the linker keep every method of every type. The tag leaves them out.
build: ## Build bin/lustre-agent and bin/lustre-agent-controller
	go build -tags grpcnotrace -ldflags '-s -w -X main.version=$(VERSION)' -o bin/ ./agent/cmd/...

demo: ## Show bring-up, an outage and recovery: simulated, or with LUSTRE_DIST on real Lustre
	go build -tags grpcnotrace -ldflags '-s -w -X main.version=$(VERSION)' -o bin/ ./agent/cmd/lustre-agent ./integration/cmd/demo
	$(if $(LUSTRE_DIST),scripts/install-packages.sh && $(AS_ROOT)) bin/demo

playground: tools ## Start a real cluster in QEMU with the chart and a file system: NFS, or Lustre with LUSTRE_DIST
	go build -o bin/ ./integration/cmd/playground ./agent/cmd/kubectl-lustre
	$(AS_ROOT) bin/playground

playground-break: ## Cut the playground's file server off
	bin/playground break

playground-heal: ## Bring it back
	bin/playground heal

clean: ## Remove what was built in this checkout
	rm -rf bin dist .cache

##@ Test

tools: ## Install the packages and programs that the tests need
	scripts/install-packages.sh
	scripts/install-programs.sh etcd kube-apiserver kube-scheduler kube-controller-manager kubelet kubectl helm kustomize
	go mod download

test: test-unit test-kernel $(if $(LUSTRE_DIST),test-lustre) ## Run every tier; Lustre's only if LUSTRE_DIST is set
	@$(if $(LUSTRE_DIST),,echo 'NOTE: the Lustre tier did NOT run, because LUSTRE_DIST is not set. See docs/contributing/testing.md.')

# The tests with a control plane mostly wait, so one more package runs at a time than there are cores. The longest go first.
TEST_JOBS = $(shell echo $$(($$(nproc) + 1)))
LONGEST = ./integration/fleet ./agent/controller/fsx

test-unit: tools ## Run the unit and cluster tiers, which need no root
	go test -p $(TEST_JOBS) -timeout 20m $(TESTFLAGS) $(LONGEST) ./...

# The race detector needs cgo. -short has the long simulations run fewer seeds.
test-race: tools ## Run the agent's tests with the race detector
	CGO_ENABLED=1 go test -race -short -p $(TEST_JOBS) -timeout 20m $(TESTFLAGS) ./agent/node ./agent/controller/fsx ./agent/...

test-cluster: tools ## Run only the packages that start a control plane; KUBERNETES_VERSION=1.30 chooses its version
	packages=$$(scripts/cluster-packages.sh) && go test -p $(TEST_JOBS) -timeout 20m $(TESTFLAGS) $(LONGEST) $$packages

test-kernel: tools ## Run the tests that boot a kernel in QEMU
	$(AS_ROOT) scripts/test-tier.sh kernel -p 2 -timeout 30m $(TESTFLAGS)

test-lustre: need-lustre tools ## Run the tests on real Lustre, from LUSTRE_DIST, JOBS at a time; RESUME=1 skips those that have passed
	scripts/install-programs.sh cosign syft krew
ifneq ($(findstring -run,$(TESTFLAGS)),)
	$(AS_ROOT) scripts/test-tier.sh lustre -p 1 -timeout 3h $(TESTFLAGS)
else
	mkdir -p $(RESULTS)/$@
	scripts/test-tier.sh --parts lustre -timeout 3h $(TESTFLAGS) | $(AS_ROOT) scripts/run-parts.sh $@
endif
	@test -n "$$(find '$(LUSTRE_DIST)/' -name 'osd_zfs.ko*')" || \
		echo 'NOTE: the tests on a failover pair did NOT run, because LUSTRE_DIST has no server on ZFS. See docs/contributing/testing.md.'

need-lustre:
	@test -d '$(LUSTRE_DIST)' || { echo 'Set LUSTRE_DIST to a directory of Lustre builds. See docs/contributing/testing.md.' >&2; exit 1; }

##@ Check

lint: ## Run go vet and golangci-lint, on all build tags, and build the plugin for macOS
	scripts/install-programs.sh golangci-lint
	go vet -tags kernel,lustre,release ./...
	GOOS=darwin go build -o /dev/null ./agent/cmd/kubectl-lustre
	golangci-lint run ./...

# controller-gen has a module of its own, so that its dependencies are not the agent's.
generate: ## Rewrite the generated files: CRDs, deep copies, kustomize overlays, docs/reference
	scripts/install-programs.sh helm
	go tool -modfile=scripts/controller-gen/go.mod controller-gen object crd paths=./agent/api/v1 output:crd:dir=daemonset/crds
	go run ./scripts/generate

check-generated: ## Fail if `make generate` changes a file
	scripts/check-generated.sh $(MAKE) --no-print-directory generate

check-api: ## Fail if a release's exported Go names were removed or changed
	scripts/check-api.sh $$(cat integration/compatibility/releases.txt)

##@ Release

image: ## Build the container image with buildah or Docker (IMAGE, VERSION, ARCHES)
	scripts/release.sh image

push: ## Build the image for amd64 and arm64, and push it to IMAGE
	scripts/release.sh push

dist: ## Write the release archives, the chart and their checksums to dist/release
	scripts/install-programs.sh helm
	scripts/release.sh dist

release: ## Publish the signed image and chart, and write the archives (REGISTRY, COSIGN_KEY, VERSION); see docs/contributing/releasing.md
	scripts/install-programs.sh helm cosign syft
	scripts/publish.sh

check-release: tools ## Build a release twice and compare; publish one to a local registry, and install it in QEMU
	scripts/install-programs.sh cosign syft krew
	scripts/check-release.sh
	$(AS_ROOT) scripts/test-tier.sh release -timeout 1h $(TESTFLAGS)

include scripts/bench.mk
