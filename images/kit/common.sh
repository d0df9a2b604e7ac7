# shellcheck shell=bash
# What the kit's scripts share. They take these from the environment:
#   KERNEL_FULL_VERSION   the kernel's release; by default what is installed
#   ROOT                  where the system is; by default /
#   SIGNING_KEY, SIGNING_CERTIFICATE   files to sign with; by default the build's secrets, if there are any
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
agent=$kit/lustre-agent
root=${ROOT:-/}

fail() {
	echo "$(basename "$0"): $*" >&2
	exit 1
}

# kernels prints the releases to work on. A directory that only modules have left behind is no kernel.
kernels() {
	if [[ ${KERNEL_FULL_VERSION:-} ]]; then
		echo "$KERNEL_FULL_VERSION"
		return
	fi
	local tree found=
	for tree in "$root"/lib/modules/*; do
		if [[ -e $tree/modules.builtin ]]; then
			basename "$tree"
			found=yes
		fi
	done
	[[ $found ]] || fail "no kernel is installed under $root; set KERNEL_FULL_VERSION"
}

signing=() trust=()
key=${SIGNING_KEY:-/run/secrets/key} certificate=${SIGNING_CERTIFICATE:-/run/secrets/certificate}
if [[ ${SIGNING_KEY:-} || -s $key ]]; then
	signing=(--key "$key" --certificate "$certificate")
	trust=(--lockdown --certificate "$certificate")
fi

# check looks at the packages' signatures, where the kit has the vendor's keys or their contents are to be signed.
check() {
	if [[ ${signing[0]:-} ]] || compgen -G "$kit/vendor-keys/*" >/dev/null; then
		"$kit/check.sh"
	fi
}

# Amazon Linux 2's bash takes an empty array for an unset one, hence the long spelling in these two.
pack() { "$agent" kmod pack --root "$root" ${signing[@]+"${signing[@]}"} "$@" "$kit"; }
verify() { "$agent" kmod verify --root "$root" ${trust[@]+"${trust[@]}"} "$@"; }
