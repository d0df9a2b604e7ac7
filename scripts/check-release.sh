#!/bin/sh
# Checks a release as its users get it, outside the checkout: the archive, and `go install` of HEAD from a git URL.
# It also builds the archives and the image twice, and compares them. It builds only for this machine's architecture.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD module=$(go list -m) arch=$(go env GOARCH)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

build() {
	DIST=$work/$1 ARCHES=$arch PLUGIN_PLATFORMS='' scripts/release.sh dist
	# A store of its own, so that no layer is reused and the user's images are left alone.
	printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$work/$1/store" "$work/$1/run" >"$work/storage.conf"
	CONTAINERS_STORAGE_CONF=$work/storage.conf BUILDAH_ISOLATION=chroot DIST=$work/$1 ENGINE=buildah scripts/release.sh image >&2
	CONTAINERS_STORAGE_CONF=$work/storage.conf buildah images --all --no-trunc --format '{{.Digest}}' | sort
}
build first >"$work/first.sums"
build second >"$work/second.sums"
diff "$work/first.sums" "$work/second.sums"
echo "ok: two builds gave the same archives and image"

cd "$work"
cat >scratch.yaml <<END
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata: {name: scratch}
spec: {source: "10.0.0.1@tcp:/testfs", mountRoot: /mnt/lustre/scratch}
END

(cd first/release && sha256sum --check --quiet SHA256SUMS)
tar --extract --file first/release/lustre-agent_*.tar.gz
./lustre-agent_*/lustre-agent apply --simulate --config scratch.yaml
./lustre-agent_*/kubectl-lustre --help >/dev/null
helm template lustre-agent first/release/*.tgz --kube-version 1.34.0 --include-crds | grep -q CustomResourceDefinition
echo "ok: the archives work"

# git fetches the module from the checkout. Its dependencies come from the module cache, so nothing needs the network.
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	GONOPROXY=$module GOSUMDB=off GOPROXY="file://$(go env GOMODCACHE)/cache/download" GOMODCACHE=$work/modules GOBIN=$work/bin \
	go install "$module/agent/cmd/lustre-agent@$(git -C "$checkout" rev-parse HEAD)"
bin/lustre-agent apply --simulate --config scratch.yaml
echo "ok: go install works"
