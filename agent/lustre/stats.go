package lustre

import (
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// parseStats reads llite's stats. Each line is: name count "samples" [unit] min max sum.
func parseStats(text string) *snapshot.IO {
	const sumField = 6
	io := &snapshot.IO{Operations: map[string]uint64{}}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[2] != "samples" {
			continue
		}
		var sum uint64
		if len(fields) > sumField {
			sum, _ = strconv.ParseUint(fields[sumField], 10, 64)
		}
		switch name, unit := fields[0], fields[3]; {
		case name == "read_bytes":
			io.ReadBytes = sum
		case name == "write_bytes":
			io.WrittenBytes = sum
		case unit != "[bytes]" && unit != "[pages]":
			io.Operations[name], _ = strconv.ParseUint(fields[1], 10, 64)
		}
	}
	return io
}
