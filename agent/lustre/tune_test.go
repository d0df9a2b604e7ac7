package lustre

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// tunedClient is a mount's files, and what an agent would remember of them from call to call.
type tunedClient struct {
	*testing.T
	tree  tree
	files TunedFiles
}

const (
	ost0 = "osc/fs-OST0000-osc-ffff01/"
	ost1 = "osc/fs-OST0001-osc-ffff01/"
)

func newTunedClient(t *testing.T) *tunedClient {
	return &tunedClient{T: t, tree: tree{roots: []string{t.TempDir()}}}
}

func (c *tunedClient) set(name, value string) {
	path := filepath.Join(c.tree.roots[0], "lustre", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		c.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(value), 0o600); err != nil {
		c.Fatal(err)
	}
}

func (c *tunedClient) want(name, want string) {
	c.Helper()
	if got, err := c.tree.readFile(name); got != want {
		c.Errorf("%s is %q (%v); want %s", name, got, err, want)
	}
}

func (c *tunedClient) tune(settings ...Setting) []Outcome {
	outcomes := c.tree.tune(Tuning{Mount: Mount{Instance: Instance{FSName: "fs", ID: "ffff01"}}, Settings: settings, Files: c.files})
	c.files = TunedFiles{}
	for _, outcome := range outcomes {
		if outcome.Files != nil {
			maps.Copy(c.files, *outcome.Files)
		}
	}
	return outcomes
}

func TestServersSettingIsWrittenOnceForEachDevice(t *testing.T) {
	c := newTunedClient(t)
	retire := Setting{Name: "osc.*.active", Value: "0", FromServer: true}
	c.set(ost0+"active", "1")
	c.tune(retire)
	c.want(ost0+"active", "0")

	c.set(ost0+"active", "1")
	c.set(ost1+"active", "1")
	c.tune(retire)
	c.want(ost0+"active", "1")
	c.want(ost1+"active", "0")

	c.tune(retire, Setting{Name: "osc.*OST0001*.active", Value: "1", FromServer: true})
	c.want(ost1+"active", "1")

	if got := c.tune(Setting{Name: "osc.*.active", Value: "0"})[0]; got.State != snapshot.TunableRejected {
		t.Errorf("from a resource: %+v; want it refused", got)
	}
}

func TestCharacterClassesAreTheShells(t *testing.T) {
	for _, class := range []string{"[1-3]", "[^0]", "[!0]", "[-1]", "[1-]", "[!-0]"} {
		c := newTunedClient(t)
		c.set(ost0+"active", "1")
		c.set(ost1+"active", "1")
		c.tune(Setting{Name: "osc.fs-OST000" + class + "-*.active", Value: "0", FromServer: true})
		c.want(ost0+"active", "1")
		c.want(ost1+"active", "0")
	}
}

func TestEachFileGetsItsOwnEarlierValueBack(t *testing.T) {
	const name = "osc.*.max_dirty_mb"
	c := newTunedClient(t)
	c.set(ost0+"max_dirty_mb", "10")
	c.set(ost1+"max_dirty_mb", "64")
	c.tune(Setting{Name: name, Value: "64"})
	c.tune(Setting{Name: name, Value: "128", Last: "64"})
	c.tune(Setting{Name: name, Value: "10", Restore: true})
	c.want(ost0+"max_dirty_mb", "10")
	c.want(ost1+"max_dirty_mb", "64")
}

func TestRecordOfTheFirstReleaseStillRestores(t *testing.T) {
	const name, locks = "osc.*.max_dirty_mb", "ldlm/namespaces/fs-OST0000-osc-ffff01/lru_size"
	c := newTunedClient(t)
	c.set(ost0+"max_dirty_mb", "64")
	c.set(locks, "400")
	c.tune(Setting{Name: name, Value: "128", Last: "64"})
	c.tune(Setting{Name: name, Value: "10", Restore: true}, Setting{Name: "ldlm.namespaces.*.lru_size", Value: "1", Restore: true})
	c.want(ost0+"max_dirty_mb", "10")
	c.want(locks, "0")
}

func TestLRUSizeBecomesAutomaticAgainOnlyIfItWas(t *testing.T) {
	const name, automatic, fixed = "ldlm.namespaces.*.lru_size", "ldlm/namespaces/fs-MDT0000-mdc-ffff01/", "ldlm/namespaces/fs-OST0000-osc-ffff01/"
	c := newTunedClient(t)
	c.set(automatic+"lru_size", "3")
	c.set(automatic+"lock_unused_count", "3")
	c.set(fixed+"lru_size", "200")
	c.set(fixed+"lock_unused_count", "3")
	if got := c.tune(Setting{Name: name, Value: "400"})[0]; got.Replaced != "0" {
		t.Errorf("after a roll-back every namespace would get %q; want 0", got.Replaced)
	}
	c.tune(Setting{Name: name, Value: "0", Restore: true})
	c.want(automatic+"lru_size", "0")
	c.want(fixed+"lru_size", "200")
}
