package lustre

import (
	"strconv"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Timing is a number of answered requests, and the sum of the times that they took.
type Timing struct {
	Count int64
	Time  time.Duration
}

// Plus adds two timings.
func (t Timing) Plus(other Timing) Timing { return Timing{t.Count + other.Count, t.Time + other.Time} }

// Minus takes another timing away.
func (t Timing) Minus(other Timing) Timing { return Timing{t.Count - other.Count, t.Time - other.Time} }

// Mean is the time of one request, or 0 if there was none.
func (t Timing) Mean() time.Duration {
	if t.Count <= 0 {
		return 0
	}
	return t.Time / time.Duration(t.Count)
}

// Requests are the client's counts for one target, since the mount or since someone cleared them.
type Requests struct {
	// Timed says that All, Work and Bytes are known. Lockdown closes their file.
	Timed bool `json:",omitempty"`
	// All is every request. Work leaves out those whose time says little of a target's speed: for an OST it is
	// the reads and writes, and for an MDT all but pings, connects and syncs.
	All  Timing `json:",omitzero"`
	Work Timing `json:",omitzero"`
	// Bytes were read or written.
	Bytes int64 `json:",omitempty"`

	// Counted says that InFlight and Timeouts are known. Lockdown closes their file on 2.17, but not on 2.15.
	Counted  bool  `json:",omitempty"`
	InFlight int64 `json:",omitempty"`
	Timeouts int64 `json:",omitempty"`
}

// readRequests returns the counts of the MDTs and OSTs by name. It leaves out idle ones, whose counts stand still.
func (t tree) readRequests(m Mount, imports []Import) map[string]Requests {
	all := map[string]Requests{}
	for _, target := range imports {
		if target.Kind == snapshot.MGS || target.State == Idle {
			continue
		}
		// A file that cannot be read is empty, and what it would have said stays unknown.
		stats, _ := t.readFile(m.dir(target) + "stats")
		details, _ := t.readFile(m.dir(target) + "import")
		requests := parseRequests(target.Kind, stats, details)
		if requests.Timed || requests.Counted {
			all[target.Target] = requests
		}
	}
	return all
}

// parseRequests reads a device's stats file and its import file.
func parseRequests(kind snapshot.TargetKind, stats, details string) Requests {
	counters := parseCounters(stats)
	timing := func(name string) Timing {
		return Timing{Count: counters[name].count, Time: time.Duration(counters[name].sum) * time.Microsecond}
	}
	requests := Requests{
		Timed: stats != "",
		All:   timing("req_waittime"),
		Bytes: counters["read_bytes"].sum + counters["write_bytes"].sum,
	}
	if kind == snapshot.OST {
		requests.Work = timing("ost_read").Plus(timing("ost_write"))
	} else {
		// Lookups, opens and changes are not timed by name, so they are what is left of the whole.
		requests.Work = requests.All.Minus(timing("obd_ping")).Minus(timing("mds_connect")).Minus(timing("mds_sync"))
	}
	for line := range strings.Lines(details) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch key {
		case "inflight":
			requests.Counted = true
			requests.InFlight, _ = strconv.ParseInt(value, 10, 64)
		case "timeouts":
			requests.Timeouts, _ = strconv.ParseInt(value, 10, 64)
		}
	}
	return requests
}
