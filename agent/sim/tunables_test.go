package sim

import (
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/profile"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestTheFSxProfileIsApplied(t *testing.T) {
	var tuning lustre.Tuning
	for name, value := range profile.FSx(192, 1<<40).Tunables {
		tuning.Settings = append(tuning.Settings, lustre.Setting{Name: name, Value: value})
	}
	outcomes := tune(map[string]string{}, tuning)
	if len(outcomes) == 0 {
		t.Fatal("the profile has no tunables")
	}
	for _, outcome := range outcomes {
		if outcome.State != snapshot.TunableApplied {
			t.Errorf("%s is %s: %s", outcome.Name, outcome.State, outcome.Message)
		}
	}
}
