#!/usr/bin/env bash
# Installs the kit's modules for every kernel of the system, and fails unless each kernel then has a usable client.
# With no packages in the kit it only checks the modules that came with the kernel.
# shellcheck source=images/kit/common.sh
source "$(dirname "$0")/common.sh"

releases=$(kernels)
selected=()
for release in $releases; do selected+=(--kernel "$release"); done

if compgen -G "$kit/packages/*" >/dev/null; then
	"$kit/rebuild.sh"
	bundle=$(mktemp -d)
	trap 'rm -rf "$bundle"' EXIT
	pack "${selected[@]}" --to-dir "$bundle"
	for release in $releases; do
		# Every depmod prefers updates/ to the modules that came with the kernel.
		target=$root/lib/modules/$release/updates/lustre
		rm -rf "$target"
		mkdir -p "$target"
		cp "$bundle/opt/lib/modules/$release"/extra/lustre/* "$target/"
		depmod -b "$root" "$release"
	done
fi
verify "${selected[@]}"
