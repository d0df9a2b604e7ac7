#!/usr/bin/env bash
# Checks the kit's packages, and builds its source RPMs into the directory rebuilt, unless that has been done.
# shellcheck source=images/kit/common.sh
source "$(dirname "$0")/common.sh"

check
[[ -d $kit/rebuilt ]] || mkdir "$kit/rebuilt"
! compgen -G "$kit/rebuilt/*" >/dev/null || exit 0
sources=()
while IFS= read -r -d '' file; do sources+=("$file"); done < <(find "$kit/packages" -name '*.src.rpm' -print0)
[[ ${sources[0]:-} ]] || exit 0
[[ ! ${signing[0]:-} ]] || fail "the vendor's build could read the signing key; run rebuild.sh before the key is on this machine"

# The Driver Toolkit has a second kernel, real-time or with 64 KiB pages, and names the usual one in this file.
toolkit=$root/etc/driver-toolkit-release.json
pattern='"KERNEL_VERSION": *"([^"]+)"'
if [[ ! ${KERNEL_FULL_VERSION:-} && -e $toolkit && $(<"$toolkit") =~ $pattern ]]; then
	KERNEL_FULL_VERSION=${BASH_REMATCH[1]}
fi

releases=$(kernels)
[[ $releases != *$'\n'* ]] || fail "there are several kernels here (${releases//$'\n'/, }); choose one with --kernel or KERNEL_FULL_VERSION"
export KERNEL_FULL_VERSION=$releases
[[ ! -e $kit/prepare ]] || bash -e "$kit/prepare"
command -v rpmbuild >/dev/null || fail "there is no rpmbuild here; give a builder image that has it, or install it with --prepare"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
args=(--rebuild --define "_topdir $work" --define "_rpmdir $work/rebuilt")
if [[ -e $kit/rebuild-args ]]; then
	while IFS= read -r -d '' arg; do args+=("${arg//'${KERNEL_FULL_VERSION}'/$KERNEL_FULL_VERSION}"); done <"$kit/rebuild-args"
fi
for file in "${sources[@]}"; do
	rpmbuild "${args[@]}" "$file"
done
cp -R "$work/rebuilt/." "$kit/rebuilt"
