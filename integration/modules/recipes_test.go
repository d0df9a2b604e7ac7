//go:build kernel

package modules

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// The package's "sources" are the stand-ins as built for each kernel, and its build picks one by a macro.
const spec = `Name: kmod-standin
Version: 1
Release: 1
Summary: Stand-in modules
License: Apache-2.0
Source0: builds.tar
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
AutoReqProv: no
%description
Stand-in modules.
%install
tar -xf %{SOURCE0}
mkdir -p %{buildroot}/lib/modules/%{kernel}/extra
cp %{kernel}/*.ko %{buildroot}/lib/modules/%{kernel}/extra
%files
/lib/modules
`

// workshop is a directory with packages of the stand-ins, and a small system that has the newer kernel installed.
type workshop struct {
	dir, release, other string
	signing             lab.KeyPair
}

func newWorkshop(t *testing.T) *workshop {
	w := &workshop{dir: t.TempDir(), signing: must(lab.NewKey(t.TempDir(), "site", 0))(t)}
	w.release, w.other = twoKernels(t)
	lab.Check(t, os.WriteFile(filepath.Join(w.dir, "standin.spec"), []byte(spec), 0o644))
	w.sh(t, `mkdir -p rpm/SOURCES builds
		cp -r "$1" builds/$RELEASE; cp -r "$2" builds/$OTHER; tar -C builds -cf rpm/SOURCES/builds.tar .
		package() {
			rpmbuild --quiet --define "_topdir $PWD/rpm" --define "kernel $2" --define "_binary_payload $3" -ba standin.spec
			mv rpm/RPMS/*/*.rpm $1.rpm; mv rpm/SRPMS/*.rpm standin.src.rpm
		}
		package gzip $RELEASE w6.gzdio; package xz $RELEASE w2.xzdio; package zstd $RELEASE w3.zstdio; package other $OTHER w3.zstdio

		export GNUPGHOME=$(mktemp -d)
		cp gzip.rpm unsigned.rpm; cp gzip.rpm strangers.rpm
		sign() {
			gpg --quiet --batch --passphrase '' --quick-generate-key $1 rsa2048 sign; gpg --armor --export $1 >$1.asc
			rpmsign --define "_gpg_name $1" --define "__gpg $(type -P gpg)" --addsign "${@:2}"
		}
		sign vendor gzip.rpm xz.rpm zstd.rpm standin.src.rpm; sign stranger strangers.rpm
		gpgconf --kill all; rm -r "$GNUPGHOME"

		tree=system/lib/modules/$RELEASE
		mkdir -p $tree/kernel/net/sunrpc system/tmp system/usr/bin; ln -s usr/bin system/bin
		cp "$3"/lib/modules/$RELEASE/modules.{builtin,builtin.modinfo,order} $tree
		cp "$3"/lib/modules/$RELEASE/kernel/net/sunrpc/sunrpc.ko $tree/kernel/net/sunrpc
		gzip -1 <"$4/Module.symvers" >$tree/symvers.gz
		depmod -b system $RELEASE
		for name in bash sh env basename dirname find mktemp mkdir cp rm depmod modprobe rpmkeys; do
			program=$(type -P $name); cp "$program" system/usr/bin/
			ldd "$program" | grep -o '/[^ ]*' | xargs cp --parents -t system
		done
		cp -r --parents /usr/lib/rpm/{macros,rpmrc} system`,
		standIns(t, w.release, standin.Old), standIns(t, w.other, standin.Old), must(lab.KernelDir(w.release))(t), must(lab.KernelHeaders(w.release))(t))
	return w
}

// prelude keeps buildah's images in the workshop.
func (w *workshop) prelude(t *testing.T) string {
	return fmt.Sprintf(`cd %s; IMAGES=%s RELEASE=%s OTHER=%s KEY=%s CERTIFICATE=%s
		export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$PWD/storage.conf
		printf '[storage]\ndriver = "vfs"\ngraphroot = "%%s/storage"\nrunroot = "%%s/run"\n' "$PWD" "$PWD" >storage.conf
		files() { buildah mount "$(buildah from --pull-never "$1")"; }
		`, lab.Quote(w.dir), lab.Quote(must(filepath.Abs("../../images"))(t)), w.release, w.other, lab.Quote(w.signing.Key), lab.Quote(w.signing.Certificate))
}

func (w *workshop) sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	return sh(t, w.prelude(t)+script, args...)
}

func (w *workshop) fails(t *testing.T, script string, says ...string) {
	t.Helper()
	out, err := trySh(t, w.prelude(t)+script)
	if err == nil {
		t.Errorf("%s passed:\n%s", script, out)
	}
	wantText(t, out, says...)
}

func TestRecipes(t *testing.T) {
	w := newWorkshop(t)
	const signed = `--lockdown --certificate "$CERTIFICATE" --strict`

	t.Run("pack reads rpmbuild's packages", func(t *testing.T) {
		w.sh(t, `for payload in gzip xz zstd; do
				lustre-agent kmod pack --root system --to-dir packed-$payload $payload.rpm other.rpm
				diff -r builds/$RELEASE packed-$payload/opt/lib/modules/$RELEASE/extra/lustre
				diff -r builds/$OTHER packed-$payload/opt/lib/modules/$OTHER/extra/lustre
				lustre-agent kmod verify --strict --root system $payload.rpm
			done`)
		w.fails(t, "lustre-agent kmod pack --to-dir none standin.src.rpm", "source package")
		w.fails(t, "head -c -300 zstd.rpm >cut.rpm; lustre-agent kmod pack --to-dir none cut.rpm", "cut.rpm", "cut short")
		w.fails(t, "lustre-agent kmod verify --root system other.rpm", "NoModulesForKernel", w.release, w.other)
	})

	t.Run("a machine image", func(t *testing.T) {
		w.fails(t, `"$IMAGES/build.sh" kit-dir empty-kit; ROOT=system empty-kit/install.sh`, "NoModulesForKernel")
		w.sh(t, `cp -a system machine
			echo 'echo $KERNEL_FULL_VERSION >prepared' >prepare.sh
			"$IMAGES/build.sh" kit-dir source-kit --vendor-key vendor.asc --prepare prepare.sh \
				--rebuild-arg --define --rebuild-arg 'kernel ${KERNEL_FULL_VERSION}' standin.src.rpm`)
		w.fails(t, `ROOT=machine SIGNING_KEY=$KEY SIGNING_CERTIFICATE=$CERTIFICATE source-kit/install.sh || [ -e prepared ]`, "could read the signing key")
		w.sh(t, `ROOT=machine source-kit/rebuild.sh
			ROOT=machine SIGNING_KEY=$KEY SIGNING_CERTIFICATE=$CERTIFICATE source-kit/install.sh
			grep -qx $RELEASE prepared
			lustre-agent kmod verify --root machine `+signed+`
			modinfo -b machine -k $RELEASE -F signer lustre | grep -qx site
			ROOT=machine empty-kit/install.sh`)
	})

	w.sh(t, `system=$(buildah from scratch); buildah copy -q $system system /; buildah commit -q --rm $system localhost/system
		"$IMAGES/build.sh" kit localhost/kit xz.rpm`)

	t.Run("RHCOS out of cluster", func(t *testing.T) {
		w.sh(t, `"$IMAGES/build.sh" rhcos localhost/layered --base localhost/system --key "$KEY" --certificate "$CERTIFICATE" --vendor-key vendor.asc zstd.rpm
			root=$(files localhost/layered)
			lustre-agent kmod verify --root "$root" `+signed+`
			if grep -rlF -e "$(sed -n 5p "$KEY")" "$root" || find "$root" -name lustre-agent | grep .; then exit 1; fi`)
		w.fails(t, `"$IMAGES/build.sh" rhcos localhost/wrong --base localhost/system other.rpm`, "KernelMismatch", w.release, w.other)
	})

	t.Run("RHCOS in cluster", func(t *testing.T) {
		content := readManifests(t).machineOSConfig.Spec.ContainerFile[0].Content
		w.sh(t, `mkdir nothing; printf 'FROM localhost/system AS configs\n%s' "$1" >in-cluster
			buildah build -f in-cluster -t localhost/in-cluster nothing
			lustre-agent kmod verify --strict --root "$(files localhost/in-cluster)"`,
			strings.ReplaceAll(content, "registry.example.com/lustre-kit:latest", "localhost/kit"))
	})

	t.Run("Amazon Linux bundle", func(t *testing.T) {
		w.sh(t, `"$IMAGES/build.sh" amazon-linux localhost/bundle --base localhost/system --kernel $RELEASE --key "$KEY" --certificate "$CERTIFICATE" \
				--vendor-key vendor.asc gzip.rpm
			lustre-agent kmod verify --root system `+signed+` "$(files localhost/bundle)"`)
	})

	t.Run("only the vendor's packages are signed", func(t *testing.T) {
		const build = `"$IMAGES/build.sh" %s localhost/checked --base localhost/system --kernel $RELEASE --key "$KEY" --certificate "$CERTIFICATE" %s`
		for _, recipe := range []string{"rhcos", "amazon-linux"} {
			w.fails(t, fmt.Sprintf(build, recipe, "unsigned.rpm"), "unsigned.rpm has no good signature")
		}
		w.fails(t, fmt.Sprintf(build, "amazon-linux", "--vendor-key vendor.asc strangers.rpm"), "strangers.rpm has no good signature")
		w.sh(t, fmt.Sprintf(build, "amazon-linux", "--unchecked unsigned.rpm"))
	})

	t.Run("the vendor's build can neither read the key nor change what signs", func(t *testing.T) {
		// The small system cannot build, so its rpmbuild only leaves a log, and a binary package has the modules.
		const meddle = `[ ! -e /run/secrets/key ]
			rm /kit/sign.sh /kit/install.sh
			cp /usr/bin/env /usr/bin/rpmbuild
			printf '#!/bin/sh\nmkdir "${5#* }"; : >"${5#* }/log"\n' >/usr/bin/rpmbuild`
		w.sh(t, `echo "$1" >meddle.sh
			for recipe in rhcos amazon-linux; do
				"$IMAGES/build.sh" $recipe localhost/meddled --base localhost/system --kernel $RELEASE --key "$KEY" --certificate "$CERTIFICATE" \
					--vendor-key vendor.asc --prepare meddle.sh standin.src.rpm gzip.rpm
			done
			lustre-agent kmod verify --root system `+signed+` "$(files localhost/meddled)"`, meddle)
	})

	t.Run("KMM", func(t *testing.T) {
		manifests := readManifests(t)
		image := w.sh(t, `mkdir -p nothing; printf %s "$1" >kmm
			buildah build -q -f kmm -t localhost/kmm --build-arg DTK_AUTO=localhost/system --build-arg BASE=localhost/system \
				--build-arg KIT_IMAGE=localhost/kit --build-arg KERNEL_FULL_VERSION=$RELEASE nothing >kmm.log 2>&1 || { cat kmm.log; exit 1; }
			files localhost/kmm`, manifests.dockerfile)
		out := w.sh(t, `printf %s "$2" >"$1/softdep.conf"; mkdir -p "$1/proc"; echo "$3" >"$1/proc/cmdline"
			chroot "$1" /usr/bin/modprobe -C /softdep.conf -d /opt -S $RELEASE --show-depends lustre`,
			image, manifests.softDependencies(), strings.Join(manifests.kernelArguments, " "))
		var order []string
		for line := range strings.Lines(out) {
			if name := kmod.NameOf(line); !slices.Contains(order, name) {
				order = append(order, name)
			}
		}
		if len(order) != 14 || slices.Index(order, "ksocklnd") > slices.Index(order, "ptlrpc") {
			t.Errorf("KMM's modprobe would load %v; want all 14, and ksocklnd before ptlrpc", order)
		}
		wantText(t, out, "insmod /lib/modules/"+w.release+"/kernel/net/sunrpc/sunrpc.ko", "lnet.ko networks=tcp(br-ex)")
	})

	t.Run("buildah reads pack's archive", func(t *testing.T) {
		w.sh(t, `lustre-agent kmod pack --to-archive modules.tar xz.rpm
			lustre-agent kmod verify --strict --root system "$(files "$(buildah pull -q oci-archive:modules.tar)")"`)
	})
}
