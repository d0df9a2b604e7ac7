#!/usr/bin/env bash
# Builds one of the recipes in this directory with buildah or podman.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

usage() {
	cat >&2 <<'END'
usage: images/build.sh RECIPE TARGET [OPTION...] [PACKAGE...]

RECIPE and TARGET
  rhcos IMAGE          a RHCOS image with the modules installed; needs --base
  amazon-linux IMAGE   a module bundle for AL2 or AL2023; needs --base and --kernel
  kit IMAGE            the packages and the scripts, for the builds that run in a cluster
  kit-dir DIRECTORY    the same as a directory, for a machine image's provisioner

A PACKAGE is a binary RPM, a source RPM, or a directory of RPMs or of modules.

  --base IMAGE         the operating system
  --builder IMAGE      where source RPMs are rebuilt; by default the base
  --kernel RELEASE     the kernel to build for; by default the Driver Toolkit's usual one, or the one installed
  --prepare FILE       a script to run before a rebuild, such as one that installs what it needs
  --rebuild-arg ARG    an argument for rpmbuild, in which ${KERNEL_FULL_VERSION} is replaced; may be repeated
  --key FILE           sign the modules with this key,
  --certificate FILE   which belongs to this certificate
  --vendor-key FILE    a public OpenPGP key, by which each RPM must be signed; may be repeated.
                       Without one, RPMs whose modules are signed here are checked against the image's own keys
  --unchecked          check no RPM's signature, as for packages that you built yourself
  --agent FILE         the lustre-agent program for the image's architecture; by default the one on PATH, or bin/
END
	exit 2
}

refuse() {
	echo "images/build.sh: $*" >&2
	exit 2
}

(($# >= 2)) || usage
recipe=$1 target=$2
shift 2
base='' builder='' kernel='' prepare='' key='' certificate='' unchecked='' rebuild_args=() packages=() vendor_keys=()
agent=$(command -v lustre-agent || echo "$here/../bin/lustre-agent")
while (($#)); do
	if [[ $1 == --unchecked ]]; then
		unchecked=yes
		shift
		continue
	fi
	[[ $1 != -* ]] || (($# >= 2)) || usage
	case $1 in
	--base) base=$2 ;;
	--builder) builder=$2 ;;
	--kernel) kernel=$2 ;;
	--prepare) prepare=$2 ;;
	--rebuild-arg) rebuild_args+=("$2") ;;
	--key) key=$2 ;;
	--certificate) certificate=$2 ;;
	--vendor-key) vendor_keys+=("$2") ;;
	--agent) agent=$2 ;;
	-*) usage ;;
	*)
		packages+=("$1")
		shift
		continue
		;;
	esac
	shift 2
done

case $recipe in
rhcos | amazon-linux) [[ $base ]] || refuse "$recipe needs --base" ;;
kit | kit-dir) [[ ! $key ]] || refuse "a kit holds no key; give it modules that 'lustre-agent kmod pack --key' has signed" ;;
*) usage ;;
esac
[[ $recipe != amazon-linux || $kernel ]] || refuse "amazon-linux needs --kernel, the nodes' \"uname -r\""
[[ $recipe == kit-dir ]] || ((${#packages[@]})) || refuse "name at least one package"
[[ ${key:+set} == "${certificate:+set}" ]] || refuse "--key and --certificate go together"
[[ ! $unchecked ]] || ((${#vendor_keys[@]} == 0)) || refuse "--unchecked would ignore --vendor-key; give one of the two"
for file in "$agent" "${packages[@]}" "${vendor_keys[@]}" ${prepare:+"$prepare"} ${key:+"$key" "$certificate"}; do
	[[ -e $file ]] || refuse "$file does not exist"
done
[[ $recipe != kit-dir || ! -e $target ]] || refuse "$target exists; name a new directory"

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
kit=$context/kit
mkdir -p "$kit"/{packages,rebuilt,vendor-keys}
cp "$here"/kit/*.sh "$kit/"
cp "$agent" "$kit/lustre-agent"
for i in "${!packages[@]}"; do
	mkdir "$kit/packages/$i" # Two packages may have one name.
	cp -RH -- "${packages[i]}" "$kit/packages/$i/"
done
for i in "${!vendor_keys[@]}"; do
	cp -- "${vendor_keys[i]}" "$kit/vendor-keys/$i"
done
[[ ! $unchecked ]] || touch "$kit/unchecked"
[[ ! $prepare ]] || cp -- "$prepare" "$kit/prepare"
((${#rebuild_args[@]} == 0)) || printf '%s\0' "${rebuild_args[@]}" >"$kit/rebuild-args"

if [[ $recipe == kit-dir ]]; then
	mv -- "$kit" "$target"
	exit
fi
engine=$(command -v buildah || command -v podman) || refuse "install buildah or podman"
options=()
[[ $recipe == kit ]] || options=(--build-arg "BASE=$base" --build-arg "BUILDER=${builder:-$base}" --build-arg "KERNEL_FULL_VERSION=$kernel")
# A secret does not count toward a cached layer, so an unsigned one could be reused.
[[ ! $key ]] || options+=(--no-cache --secret "id=key,src=$key" --secret "id=certificate,src=$certificate")
"$engine" build --file "$here/$recipe/Containerfile" --tag "$target" "${options[@]}" "$context"
