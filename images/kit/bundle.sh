#!/usr/bin/env bash
# bundle.sh DIRECTORY makes a bundle of the kit's modules, and fails unless it fits the kernel.
# shellcheck source=images/kit/common.sh
source "$(dirname "$0")/common.sh"

(($# == 1)) || fail "name the directory to write"
releases=$(kernels)
selected=()
for release in $releases; do selected+=(--kernel "$release"); done

"$kit/rebuild.sh"
pack "${selected[@]}" --to-dir "$1"
verify "${selected[@]}" "$1"
