#!/usr/bin/env bash
# sign.sh DIRECTORY signs a bundle that bundle.sh made. With no key it does nothing.
# Run it from a kit, and in a system, that the vendor's build has not touched.
# shellcheck source=images/kit/common.sh
source "$(dirname "$0")/common.sh"

(($# == 1)) || fail "name the bundle's directory"
[[ ${signing[0]:-} ]] || exit 0
check
"$agent" kmod sign "${signing[@]}" "$1"
