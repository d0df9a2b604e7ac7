//go:build lustre

package failover

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// lostReasons are the ways to say that a target is away.
var lostReasons = []snapshot.Reason{snapshot.ServerUnreachable, snapshot.ConnectionRefused, snapshot.TargetsUnavailable}

// maxChanges allows for a server that is silent, then refuses, then answers without its targets,
// and for two rounds of recovery as the targets come back one by one.
const maxChanges = 7

var verdictLine = regexp.MustCompile(`(?m)^.* msg=(\w+) stage=` + ha + ` ready=(true|false).*$`)

// story is what an agent says of ha from some moment on. It comes from the log, so that it misses no short verdict.
type story struct {
	client
	start int
}

func (c client) listen() story { return story{c, len(c.guest.Log())} }

// changes returns the reason of each new verdict, and the lines that they are from.
func (s story) changes() (reasons []snapshot.Reason, text string) {
	var lines []string
	for _, match := range verdictLine.FindAllStringSubmatch(s.guest.Log()[s.start:], -1) {
		reasons = append(reasons, snapshot.Reason(match[1]))
		lines = append(lines, match[0])
	}
	return reasons, strings.Join(lines, "\n")
}

// wantNoChange fails the test if the verdict has changed at all.
func (s story) wantNoChange() {
	s.t.Helper()
	if reasons, text := s.changes(); len(reasons) > 0 {
		s.t.Errorf("%s raised a false alarm:\n%s", s.guest.Name, text)
	}
}

// wantOneOutage checks for a few verdicts of loss or recovery, and then one of readiness.
func (s story) wantOneOutage() {
	s.t.Helper()
	reasons, text := s.changes()
	s.t.Logf("%s said:\n%s", s.guest.Name, text)
	if len(reasons) < 2 || len(reasons) > maxChanges {
		s.t.Errorf("%s changed its verdict %d times; want 2 to %d", s.guest.Name, len(reasons), maxChanges)
		return
	}
	for _, reason := range reasons[:len(reasons)-1] {
		if reason != snapshot.Recovering && !slices.Contains(lostReasons, reason) {
			s.t.Errorf("%s said %s in the middle of the outage", s.guest.Name, reason)
		}
	}
	if last := reasons[len(reasons)-1]; last != snapshot.Mounted {
		s.t.Errorf("%s ended with %s; want %s", s.guest.Name, last, snapshot.Mounted)
	}
}

// wantNoRecoveryYet is called while a server is off and its targets are not mounted anywhere.
func (s story) wantNoRecoveryYet() {
	s.t.Helper()
	if reasons, text := s.changes(); slices.Contains(reasons, snapshot.Recovering) {
		s.t.Errorf("%s said Recovering while the server was off:\n%s", s.guest.Name, text)
	}
}

// wantNoRelapse is for a story that starts with every target mounted. Once it speaks of recovery, nothing is lost again.
func (s story) wantNoRelapse() {
	s.t.Helper()
	reasons, text := s.changes()
	for i := 1; i < len(reasons); i++ {
		if reasons[i-1] == snapshot.Recovering && slices.Contains(lostReasons, reasons[i]) {
			s.t.Errorf("%s went back from Recovering to %s, though every target stayed up:\n%s", s.guest.Name, reasons[i], text)
		}
	}
}
