//go:build kernel

package modules

import (
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin"
)

// TestBundleDirectoryOnAnEnforcingHost runs the module stage in a privileged container's domain.
func TestBundleDirectoryOnAnEnforcingHost(t *testing.T) {
	t.Parallel()
	const bundle = "/var/lib/lustre-modules"
	n := bootNode(t, lab.GuestOptions{Profile: lab.RHCOS})
	n.runAs = "runcon -t spc_t"
	n.Sh(t, "cp -r %s %s", n.bundle(t, standIns(t, n.Kernel, standin.Old), ""), bundle)
	labels := func() string { return n.Sh(t, "stat -c '%%n %%C' %s/*", bundle) }
	before := labels()

	wantText(t, n.Sh(t, "%s insmod %s/libcfs.ko 2>&1 || true", n.runAs, bundle), "Permission denied")

	wanted := modules.Wanted{Bundles: []string{bundle}, Parameters: parameters{"ptlrpc": {"fail_in": standin.New}}}
	n.wantVersion(t, n.stage(t, "ensure", wanted), standin.Old)
	if after := labels(); after != before {
		t.Errorf("the bundle's labels were\n%s\nand are now\n%s", before, after)
	}
	n.Sh(t, "test ! -e /var/lib/lustre-agent/modules/loading")

	// The copy to go back to must load after restorecon, too.
	n.Sh(t, "chcon -R --reference=%s /var/lib/lustre-agent/modules/store/*", bundle)
	n.Sh(t, "cp %s/* %s", n.bundle(t, standIns(t, n.Kernel, standin.New), ""), bundle)
	got := n.stage(t, "upgrade", wanted)
	n.wantVersion(t, got, standin.Old)
	if got.Pending == nil || !got.Pending.Failed {
		t.Errorf("pending is %+v; want a failure", got.Pending)
	}
}
