package beneath

import (
	"fmt"
	"strings"
	"testing"
)

func TestFindMount(t *testing.T) {
	const table = `120 1 0:50 / /mnt/other rw - tmpfs tmpfs rw
30 12 0:51 / /mnt/child rw - tmpfs tmpfs rw
12 1 0:52 / /mnt/my\040data rw shared:1 - lustre 10.0.0.1@tcp:/testfs rw,flock
`
	for _, tt := range []struct {
		name string
		id   int
		want string
	}{
		{name: "a longer ID and a child's line are passed over", id: 12, want: "/mnt/my data"},
		{name: "the first line", id: 120, want: "/mnt/other"},
		{name: "an ID that is only a parent's", id: 1, want: ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			found, err := findMount(strings.NewReader(table), tt.id)
			got := ""
			if found != nil {
				got = found.Mountpoint
			}
			if err != nil || got != tt.want {
				t.Errorf("findMount(%d) is at %q, with error %v; want %q", tt.id, got, err, tt.want)
			}
		})
	}
}

func TestOtherMountsCostNoAllocations(t *testing.T) {
	allocations := func(mounts int) float64 {
		var table strings.Builder
		for id := 1; id <= mounts; id++ {
			fmt.Fprintf(&table, "%d 1 0:50 / /mnt/%d rw - tmpfs tmpfs rw\n", id, id)
		}
		return testing.AllocsPerRun(10, func() {
			if found, err := findMount(strings.NewReader(table.String()), mounts); found == nil {
				t.Errorf("the last of %d mounts is not found: %v", mounts, err)
			}
		})
	}
	if few, many := allocations(200), allocations(2000); many > few {
		t.Errorf("%v allocations among 2,000 mounts; want no more than the %v among 200", many, few)
	}
}
