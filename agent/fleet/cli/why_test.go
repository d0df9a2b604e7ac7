package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestWhyDoesNotClearASlowFileSystem(t *testing.T) {
	for reason, want := range map[snapshot.Reason]string{
		snapshot.Slow:       "\nit may be slowed down: file system scratch is far slower than usual\n",
		snapshot.FailedOver: "\nLustre does not hold it up\n",
	} {
		state := fleet.State{Ready: true, Reason: snapshot.Mounted, Degraded: []snapshot.Reason{reason}}
		explanation := fleet.Explanation{Node: "a", Links: []fleet.Link{{Kind: fleet.FileSystemLink, Name: "scratch", State: state}}}
		if got := render(newScreen(io.Discard, false), explanation, drawExplanation); !strings.HasSuffix(got, want) {
			t.Errorf("degraded by %s:\n%s\nwant it to end in %q", reason, got, want)
		}
	}
}
