package tryuser

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/doctor"
)

func TestRefusalIsBlamedOnTheServerOnlyIfTheModeAdmitsTheUser(t *testing.T) {
	const uid = 1500
	for _, tt := range []struct {
		name   string
		found  answer
		err    error
		result doctor.Result
		says   string
	}{
		{name: "taken, by an ACL", found: answer{Mode: 0o700}, result: doctor.OK, says: "takes UID 1500"},
		{name: "open to all", found: answer{Refused: true, Mode: 0o755}, result: doctor.Broken, says: "identity_upcall"},
		{name: "the user's own", found: answer{Refused: true, Mode: 0o700, Owner: uid}, result: doctor.Broken, says: "identity_upcall"},
		{name: "the group's", found: answer{Refused: true, Mode: 0o750, Group: uid}, result: doctor.Broken, says: "identity_upcall"},
		{name: "closed", found: answer{Refused: true, Mode: 0o750}, result: doctor.Broken, says: "mode 0750"},
		{name: "no answer", err: context.DeadlineExceeded, result: doctor.Broken, says: "has not returned"},
		{name: "not tried", err: syscall.EIO, result: doctor.Broken, says: "could not be tried"},
	} {
		if got := judge(uid, tt.found, tt.err); got.Result != tt.result || !strings.Contains(got.Evidence, tt.says) {
			t.Errorf("%s: got %+v; want %s and %q", tt.name, got, tt.result, tt.says)
		}
	}
}
