package lustre

import (
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// counter is one line of a stats file.
type counter struct {
	unit string
	// sum can be negative, since Lustre times requests by the wall clock.
	count, sum int64
}

// parseCounters reads a stats file. Each line is: name count "samples" [unit] min max sum.
func parseCounters(text string) map[string]counter {
	const sumField = 6
	counters := map[string]counter{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[2] != "samples" {
			continue
		}
		c := counter{unit: fields[3]}
		c.count, _ = strconv.ParseInt(fields[1], 10, 64)
		if len(fields) > sumField {
			c.sum, _ = strconv.ParseInt(fields[sumField], 10, 64)
		}
		counters[fields[0]] = c
	}
	return counters
}

// parseStats reads llite's stats.
func parseStats(text string) *snapshot.IO {
	io := &snapshot.IO{Operations: map[string]uint64{}}
	for name, c := range parseCounters(text) {
		switch {
		case name == "read_bytes":
			io.ReadBytes = uint64(max(c.sum, 0))
		case name == "write_bytes":
			io.WrittenBytes = uint64(max(c.sum, 0))
		case c.unit != "[bytes]" && c.unit != "[pages]":
			io.Operations[name] = uint64(max(c.count, 0))
		}
	}
	return io
}
