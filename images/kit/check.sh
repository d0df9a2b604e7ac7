#!/usr/bin/env bash
# Fails unless each of the kit's RPMs is signed by one of the vendor's keys or, if the kit has none, by a key that the system trusts.
# shellcheck source=images/kit/common.sh
source "$(dirname "$0")/common.sh"

[[ ! -e $kit/unchecked ]] || exit 0
packages=()
while IFS= read -r -d '' file; do packages+=("$file"); done < <(find -L "$kit/packages" -name '*.rpm' -print0)
[[ ${packages[0]:-} ]] || exit 0
command -v rpmkeys >/dev/null || fail "there is no rpmkeys here to check the packages' signatures"

# With --verbose, rpmkeys has a line for each signature. Without it, a package that has none can pass.
options=(--verbose)
if compgen -G "$kit/vendor-keys/*" >/dev/null; then
	keyring=$(mktemp -d)
	trap 'rm -rf "$keyring"' EXIT
	options+=(--dbpath "$keyring")
	rpmkeys --dbpath "$keyring" --import "$kit"/vendor-keys/*
fi
good=$'\n    [^\n]*[Ss]ignature, key [^\n]*: OK'
for file in "${packages[@]}"; do
	# The file's name is left out of the output, so that it cannot pass for a line of it.
	if ! report=$(LC_ALL=C rpmkeys "${options[@]}" --checksig /dev/stdin <"$file" 2>&1) || [[ ! $report =~ $good ]]; then
		fail "$(basename "$file") has no good signature by a known key; give build.sh the vendor's with --vendor-key, or --unchecked for your own build:${report#*:}"
	fi
done
