//go:build kernel

package modules

import (
	"slices"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin"
)

type parameters = map[string]map[string]string

// TestKernels shares one guest for each kernel among all the cases. Those that harden the kernel come last.
func TestKernels(t *testing.T) {
	newest, oldest := twoKernels(t)
	for _, pair := range [][2]string{{newest, oldest}, {oldest, newest}} {
		release, other := pair[0], pair[1]
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			trusted := must(lab.NewTrustingKernel(release))(t)
			n := bootNode(t, lab.GuestOptions{Kernel: release, KernelImage: trusted.Image})
			good := standIns(t, release, standin.Old)
			testReasons(t, n, good, other)
			if release == newest {
				testStage(t, n, good, standIns(t, release, standin.New))
			}
			testSignatures(t, n, good, trusted, release == newest)
		})
	}
}

func testReasons(t *testing.T, n *node, good, other string) {
	plain := n.bundle(t, good, "")
	n.run(t,
		trial{name: "compressed three ways", bundle: n.bundle(t, good, "xz lnet.ko; zstd -q --rm ptlrpc.ko; gzip lustre.ko"), says: []string{standin.Old}},
		trial{
			name: "one is missing", bundle: n.bundle(t, good, "rm mgc.ko"),
			reason: "NoModulesForKernel", says: []string{"no mgc module"}, kernel: "No such file",
		},
		trial{
			name: "only for another kernel", bundle: n.bundle(t, standIns(t, other, standin.Old), `mkdir -p lib/modules/$1; mv *.ko lib/modules/$1`, other),
			reason: "NoModulesForKernel", says: []string{n.Kernel, "only for " + other}, kernel: "Invalid module format",
		},
		trial{
			name: "built for another kernel", bundle: n.bundle(t, standIns(t, other, standin.Old), ""),
			reason: "KernelMismatch", says: []string{n.Kernel, other}, kernel: "Invalid module format",
		},
		trial{name: "another release with the same symbol versions", bundle: n.bundle(t, good, `sed -i 's/vermagic=6\.1\./vermagic=6.0./' *.ko`)},
		trial{
			name: "other build options", bundle: n.bundle(t, good, `sed -i 's/ preempt / preempT /' *.ko`),
			reason: "KernelMismatch", says: []string{"preempT"}, kernel: "Invalid module format",
		},
		trial{
			name: "another architecture", bundle: n.bundle(t, good, `printf '\xb7' | dd of=libcfs.ko bs=1 seek=18 conv=notrunc status=none`),
			reason: "KernelMismatch", says: []string{"arm64"}, kernel: "Invalid module format",
		},
		trial{
			name: "mixed versions", bundle: n.bundle(t, good, `cp "$1/ptlrpc.ko" .`, standIns(t, n.Kernel, standin.New)),
			reason: "ModuleVersionsMixed", says: []string{standin.Old, standin.New}, kernel: "Invalid parameters",
		},
		trial{
			name: "mixed, and only the symbols tell", bundle: n.bundle(t, good, `cp "$1/libcfs.ko" .`, standIns(t, n.Kernel, standin.New)),
			reason: "ModuleVersionsMixed", says: []string{"standin_libcfs"}, kernel: "Invalid parameters",
		},
		trial{
			name: "truncated", bundle: n.bundle(t, good, "truncate -s -2000 osc.ko"),
			reason: "ModuleDamaged", says: []string{"osc.ko", "cut short"}, kernel: "Invalid module format",
		},
		trial{
			name: "bad parameter", bundle: plain, parameters: parameters{"ksocklnd": {"credits": "many"}},
			reason: "ParameterRejected", says: []string{"ksocklnd", "many"}, kernel: "Invalid parameters",
		},
	)
}

func testSignatures(t *testing.T, n *node, good string, trusted lab.TrustingKernel, lockdown bool) {
	const sign = `lustre-agent kmod sign --key "$1" --certificate "$2" . >/dev/null`
	stranger := must(lab.NewKey(t.TempDir(), "stranger", 0))(t)
	flags := "--certificate " + must(n.lab.Share(trusted.Certificate))(t)
	unsigned, foreign := n.bundle(t, good, ""), n.bundle(t, good, sign, stranger.Key, stranger.Certificate)
	n.run(t, trial{
		name: "changed after signing", flags: flags, bundle: n.bundle(t, good, sign+"; sed -i s/Stand-in/Stand-IN/ libcfs.ko", trusted.Key, trusted.Certificate),
		reason: "SignatureRejected", kernel: "Key was rejected",
	})

	reason, says, kernel := "SignatureRejected", "sig_enforce", "Key was rejected"
	if lockdown {
		reason, says, kernel = "ModuleLoadingDisabled", "lockdown", "not permitted"
		n.Sh(t, "test -e /sys/kernel/security/lockdown || mount -t securityfs none /sys/kernel/security; echo integrity >/sys/kernel/security/lockdown")
	} else {
		n.Sh(t, "echo 1 >/sys/module/module/parameters/sig_enforce")
	}
	n.run(t,
		trial{name: "unsigned under " + says, bundle: unsigned, reason: reason, says: []string{says, "not signed"}, kernel: kernel},
		trial{name: "a stranger's key under " + says, bundle: foreign, flags: flags, reason: reason, says: []string{"the kernel refused"}, kernel: kernel},
		trial{name: "signed under " + says, bundle: n.bundle(t, good, "xz lnet.ko; "+sign, trusted.Key, trusted.Certificate), flags: flags},
	)
	if lockdown {
		n.Sh(t, "echo 1 >/sys/module/module/parameters/sig_enforce")
		n.run(t, trial{name: "unsigned under both", bundle: unsigned, reason: "SignatureRejected", kernel: "Key was rejected"})
	}
	n.Sh(t, "echo 1 >/proc/sys/kernel/modules_disabled")
	n.run(t, trial{name: "loading disabled", bundle: unsigned, reason: "ModuleLoadingDisabled", says: []string{"modules_disabled"}, kernel: "not permitted"})
}

func testStage(t *testing.T, n *node, old, next string) {
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			defer n.clear(t)
			test(t)
		})
	}
	oldBundle, nextBundle := []string{n.bundle(t, old, "")}, []string{n.bundle(t, next, "")}

	run("host tree, options, and back to as found", func(t *testing.T) {
		tree := "/lib/modules/" + n.Kernel + "/extra"
		n.Sh(t, `rmmod sunrpc; cp -r %s %s; mkdir -p /etc/modprobe.d; echo 'options lnet label="a b" credits=1' >/etc/modprobe.d/site.conf`, oldBundle[0], tree)
		defer n.Sh(t, "rm -r %s /etc/modprobe.d/site.conf", tree)
		wanted := modules.Wanted{Bundles: nextBundle, Drivers: []string{"ksocklnd", "ko2iblnd"}, Parameters: parameters{"lnet": {"credits": "7", "credtis": "7"}}}
		plan := n.stage(t, "plan", wanted)
		if loaded := n.loaded(t); len(loaded) > 0 {
			t.Fatalf("a plan loaded %v", loaded)
		}
		got := n.stage(t, "ensure", wanted)
		n.wantVersion(t, got, standin.Old)
		if !slices.Equal(slices.Sorted(slices.Values(plan.Loaded)), slices.Sorted(slices.Values(got.Loaded))) || len(got.Loaded) != 14 {
			t.Errorf("planned %v, loaded %v; want the 13 stand-ins and sunrpc", plan.Loaded, got.Loaded)
		}
		if got.Origin != "the host" || !slices.Equal(got.MissingDrivers, []string{"ko2iblnd"}) || len(got.Degraded) != 2 || got.Degraded[1].Reason != snapshot.ParameterUnknown {
			t.Errorf("got %+v; want the host's modules, without ko2iblnd, and with an unknown parameter", got)
		}
		if values := n.Sh(t, "cd /sys/module/lnet/parameters; cat label credits"); values != "a b\n7" {
			t.Errorf("lnet has the parameters %q", values)
		}
		if again := n.stage(t, "ensure", wanted); len(again.Loaded) > 0 || again.Pending != nil || again.Message != got.Message {
			t.Errorf("a second run gives %+v", again)
		}
		n.stage(t, "unload", wanted)
		if loaded := n.loaded(t); len(loaded) > 0 {
			t.Errorf("%v stayed", loaded)
		}
	})

	run("someone else's modules are completed only from their own build", func(t *testing.T) {
		n.Sh(t, "modprobe sunrpc; cd %s; insmod libcfs.ko; insmod lnet.ko", oldBundle[0])
		if got := n.stage(t, "ensure", modules.Wanted{Bundles: nextBundle}); got.Reason != snapshot.ModuleVersionsMixed || len(n.loaded(t)) != 3 {
			t.Errorf("got %+v with %v loaded; want ModuleVersionsMixed and nothing more", got, n.loaded(t))
		}
		got := n.stage(t, "upgrade", modules.Wanted{Bundles: slices.Concat(nextBundle, oldBundle)})
		n.wantVersion(t, got, standin.Old)
		if got.Pending == nil || !got.Pending.Adopted || got.Pending.Version != standin.New {
			t.Errorf("pending is %+v", got.Pending)
		}
		n.stage(t, "unload", modules.Wanted{})
		if loaded := n.loaded(t); !slices.Equal(loaded, []string{"lnet", "libcfs", "sunrpc"}) {
			t.Errorf("the kernel has %v; want just what was there", loaded)
		}
	})

	run("a load that fails half way is undone", func(t *testing.T) {
		got := n.stage(t, "ensure", modules.Wanted{Bundles: oldBundle, Parameters: parameters{"mdc": {"fail_in": standin.Old}}})
		wantText(t, got.Message, "refused mdc", "told to fail")
		if loaded := n.loaded(t); got.Reason != snapshot.ModuleLoadFailed || len(loaded) != 4 {
			t.Errorf("got %+v with %v loaded; want only the network's modules", got, loaded)
		}
	})

	run("modules that a refused driver takes with it are not listed as loaded", func(t *testing.T) {
		got := n.stage(t, "ensure", modules.Wanted{Bundles: oldBundle, Parameters: parameters{"ksocklnd": {"credits": "-1"}}})
		loaded := n.loaded(t)
		listsAbsent := slices.ContainsFunc(got.Loaded, func(name string) bool { return !slices.Contains(loaded, name) })
		if got.Reason != snapshot.ParameterRejected || listsAbsent {
			t.Errorf("got %+v with %v in the kernel; want ParameterRejected, and no other module as loaded", got, loaded)
		}
	})

	run("upgrade, and the way back", func(t *testing.T) {
		n.Sh(t, "rm -rf /srv/bundle; mkdir -p /srv; cp -r %s /srv/bundle", oldBundle[0])
		wanted := modules.Wanted{Bundles: []string{"/srv/bundle"}, Parameters: parameters{"ptlrpc": {"fail_in": standin.New}}}
		n.wantVersion(t, n.stage(t, "ensure", wanted), standin.Old)

		n.Sh(t, "cp %s/* /srv/bundle", nextBundle[0])
		got := n.stage(t, "ensure", wanted)
		if n.wantVersion(t, got, standin.Old); got.Pending == nil || got.Pending.Version != standin.New || got.Pending.Failed {
			t.Fatalf("pending is %+v", got.Pending)
		}
		got = n.stage(t, "upgrade", wanted)
		if n.wantVersion(t, got, standin.Old); got.Pending == nil || !got.Pending.Failed {
			t.Fatalf("pending is %+v; want a failure", got.Pending)
		}
		wantText(t, got.Pending.Message, "told to fail")
		if got = n.stage(t, "upgrade", wanted); len(got.Loaded) > 0 {
			t.Errorf("the failed set was tried again: %+v", got)
		}

		wanted.Parameters = parameters{"ksocklnd": {"fail_in": standin.New}}
		got = n.stage(t, "upgrade", wanted)
		if n.wantVersion(t, got, standin.Old); got.Pending == nil || !got.Pending.Failed || len(got.MissingDrivers) > 0 {
			t.Fatalf("with a driver that fails: %+v, pending %+v", got, got.Pending)
		}

		wanted.Parameters = nil
		got = n.stage(t, "upgrade", wanted)
		if n.wantVersion(t, got, standin.New); got.Pending != nil {
			t.Errorf("pending is %+v", got.Pending)
		}

		wanted.Parameters = parameters{"ksocklnd": {"credits": "-1"}}
		got = n.stage(t, "upgrade", wanted)
		if n.wantVersion(t, got, standin.New); got.Pending == nil || !got.Pending.Failed {
			t.Fatalf("pending is %+v; want a failure", got.Pending)
		}
		wantText(t, got.Pending.Message, "ParameterRejected", "credits")
	})
}

func (n *node) wantVersion(t *testing.T, got modules.Result, version string) {
	t.Helper()
	if inKernel := n.Sh(t, "cat /sys/module/lustre/version"); !got.Ready || got.Version != version || inKernel != version {
		t.Fatalf("the kernel has %s, and the agent says %+v; want %s", inKernel, got, version)
	}
}
