package mount

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

const hostTable = `1 0 8:1 / / rw shared:1 - ext4 /dev/sda rw
40 1 0:50 / /mnt/my\040data rw,noatime shared:7 - lustre 10.0.0.1@tcp:/fs rw,flock,context="a:b:c1,c2"
41 1 0:50 / /srv/second rw shared:8 - lustre 10.0.0.1@tcp:/fs rw,flock
42 1 0:51 / /mnt/ost ro shared:9 - lustre /dev/sdb ro
`

func parse(t *testing.T, text string) Table {
	t.Helper()
	table, err := ParseTable(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestTableKeepsPathsAndQuotedOptionsWhole(t *testing.T) {
	table := parse(t, hostTable)
	entry, _ := table.At("/mnt/my data")
	if want := []string{"rw", "noatime", "flock", `context="a:b:c1,c2"`}; !entry.IsLustre() || entry.Group != "7" || !slices.Equal(entry.Options, want) {
		t.Errorf("got %+v; want a Lustre mount in group 7 with %q", entry, want)
	}
	if target, _ := table.At("/mnt/ost"); target.IsLustre() {
		t.Error("a server's target passes for a client's mount")
	}
}

func TestWhatCountsAsABind(t *testing.T) {
	const fs = " - lustre 10.0.0.1@tcp:/fs "
	host := parse(t, hostTable)
	for _, tt := range []struct {
		name, table string
		binds       int
	}{
		{"a second mount of the same source", hostTable, 0},
		{"a pod's volume on the host", hostTable + "50 1 0:50 /a /var/lib/kubelet/v rw shared:7" + fs + "rw", 1},
		{"a service's propagated copy", "60 0 8:1 / / rw shared:20 master:1 - ext4 /dev/sda rw\n61 60 0:50 / /mnt/my\\040data rw master:7" + fs + "rw", 0},
		{"a copy under a container's view of /mnt", "60 0 8:1 /mnt /host rw master:1 - ext4 /dev/sda rw\n61 60 0:50 / /host/my\\040data rw master:7" + fs + "rw", 0},
		{"a container's bind that follows the host", "60 0 0:70 / / rw - overlay overlay rw\n61 60 0:50 / /data rw master:7" + fs + "rw", 1},
		{"a container's private bind", "60 0 0:70 / / rw - overlay overlay rw\n61 60 0:50 / /data ro" + fs + "rw", 1},
		{"a bind of the read-only superblock", "60 0 0:70 / / rw - overlay overlay rw\n61 60 0:50 / /data ro" + fs + "ro", 0},
	} {
		if got := bindsOf(host[1], host, parse(t, tt.table)); len(got) != tt.binds {
			t.Errorf("%s: %d binds (%+v); want %d", tt.name, len(got), got, tt.binds)
		}
	}
}

func TestACopyOfTheWholeRootIsToldFromABindThatWasAskedFor(t *testing.T) {
	const (
		fs        = " - lustre 10.0.0.1@tcp:/fs rw\n"
		container = "60 0 0:70 / / rw - overlay overlay rw\n"
		rootView  = container + "61 60 8:1 / /rootfs ro - ext4 /dev/sda rw\n62 61 0:50 / /rootfs/mnt/my\\040data rw" + fs
	)
	host := parse(t, hostTable+"50 1 0:50 /a /var/lib/kubelet/v rw shared:7"+fs)
	for _, tt := range []struct {
		name, table   string
		asked, copies int
	}{
		{"a monitor's view of the root", rootView, 0, 1},
		{"with a pod's volume in it", rootView + "63 61 0:50 /a /rootfs/var/lib/kubelet/v rw" + fs, 0, 1},
		{"and a volume of its own", rootView + "63 60 0:50 /a /data rw" + fs, 1, 1},
		{"a job's hostPath of /mnt", container + "61 60 8:1 /mnt /mnt rw - ext4 /dev/sda rw\n62 61 0:50 / /mnt/my\\040data rw" + fs, 1, 0},
		{"a private copy of the host's namespace", "60 0 8:1 / / rw - ext4 /dev/sda rw\n61 60 0:50 / /mnt/my\\040data rw" + fs, 1, 0},
	} {
		if asked, copies := splitRootCopies(host[1], host, parse(t, tt.table)); len(asked) != tt.asked || len(copies) != tt.copies {
			t.Errorf("%s: asked for %+v, root copies %+v; want %d and %d", tt.name, asked, copies, tt.asked, tt.copies)
		}
	}
}

func TestResolveFollowsLinksAndStaysOutOfLustre(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.MkdirAll(dir+"/var/mnt/fs", 0o700), os.Symlink("var/mnt", dir+"/mnt"), os.Symlink(dir+"/mnt/../..", dir+"/up"), os.Symlink("loop", dir+"/loop")); err != nil {
		t.Fatal(err)
	}
	table := Table{{Path: dir + "/var/mnt/fs", Type: "lustre", Source: "10.0.0.1@tcp:/fs"}}
	for root, want := range map[string]Place{
		"/mnt/lustre/a": {Path: dir + "/var/mnt/lustre/a", Missing: dir + "/var/mnt/lustre"},
		"/mnt/fs":       {Path: dir + "/var/mnt/fs"},
		"/up/var":       {Path: dir + "/var"},
	} {
		if got, err := resolve(dir+root, table); err != nil || got != want {
			t.Errorf("resolve(%s) = %+v, %v; want %+v", root, got, err, want)
		}
	}
	for _, root := range []string{"/mnt/fs/inside", "/loop/a"} {
		if got, err := resolve(dir+root, table); err == nil {
			t.Errorf("resolve(%s) = %+v; want an error", root, got)
		}
	}
}

func FuzzParseTable(f *testing.F) {
	f.Add(hostTable)
	f.Fuzz(func(t *testing.T, text string) {
		table, _ := ParseTable(strings.NewReader(text))
		for _, entry := range table {
			if slices.ContainsFunc(bindsOf(entry, table, table), func(bind Entry) bool { return bind.ID == entry.ID }) {
				t.Errorf("%+v is a bind of itself", entry)
			}
		}
	})
}
