package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

const (
	// tablePeriod is a safety net: changes to the mount table come as events.
	tablePeriod = time.Minute
	tableRetry  = time.Second
)

// mountTable is the host's mount table, as last read.
type mountTable struct {
	entries mount.Table
	// known is false until a read has succeeded. Nothing is decided before that.
	known bool
	// err is that of the last read. A failed read is no news: the entries stay, and no mount is made or removed.
	err    error
	readAt time.Time
	// changed says that the kernel has told of a change, and mustRead that the agent has just made one.
	changed, mustRead bool
	// stuck are the calls that the kernel still holds. One may make a mount as it ends, so they are listed before each read.
	stuck     []snapshot.StuckChild
	listStuck func() []snapshot.StuckChild
}

// refresh reads the table if it is time to, and reports whether it has.
func (t *mountTable) refresh(e *env, records func() []state.Mount) bool {
	stuck := t.listStuck()
	t.mustRead = t.mustRead || !slices.Equal(stuck, t.stuck)
	t.stuck = stuck
	if dueAt := t.dueAt(); !t.mustRead && !e.Due(dueAt) {
		e.wakeBy(dueAt)
		return false
	}
	entries, err := readTable(e.host.Mounts, records())
	t.readAt = e.Now
	t.changed, t.mustRead = false, false
	if err != nil {
		t.err = fmt.Errorf("read the mount table: %w", err)
		e.wakeBy(t.dueAt())
		return false
	}
	t.entries, t.known, t.err = entries, true, nil
	return true
}

func (t *mountTable) dueAt() time.Time {
	switch {
	case t.err != nil:
		return t.readAt.Add(tableRetry)
	case t.changed:
		// Each pod brings several events, and a busy node's table is long.
		return t.readAt.Add(gatherPeriod)
	}
	return t.readAt.Add(tablePeriod)
}

// readTable believes that a recorded mount has gone only if two reads agree. A read can skip a line while the table changes.
func readTable(mounts Mounts, records []state.Mount) (mount.Table, error) {
	first, err := mounts.Table()
	isMissing := func(record state.Mount) bool {
		_, presence := plan.Find(record, first)
		return presence == plan.Absent
	}
	if err != nil || !slices.ContainsFunc(records, isMissing) {
		return first, err
	}
	second, err := mounts.Table()
	for _, entry := range second {
		if entry.IsRemote() && !slices.ContainsFunc(first, func(seen mount.Entry) bool { return seen.ID == entry.ID }) {
			// In front, so that it does not seem to cover another.
			first = slices.Insert(first, 0, entry)
		}
	}
	return first, err
}
