package tuning

import (
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestServersSettingFromBeforeTheMountIsLeftOut(t *testing.T) {
	_, decision := Next(Tuner{}, Input{FirstPushed: 5, Wanted: []plan.Tunable{
		{Name: "osc.old.active", Value: "0", FromServer: true, Serial: 4},
		{Name: "osc.new.active", Value: "0", FromServer: true, Serial: 5},
		{Name: "osc.*.checksums", Value: "0"},
	}})
	if got := decision.Start.(action.Tune).Tuning.Settings; len(got) != 2 || got[0].Name != "osc.new.active" {
		t.Errorf("got %+v; want all but the old one", got)
	}
}

func TestServersValueThatIsRefusedIsListedButDegradesNothing(t *testing.T) {
	const name = "osc.*.max_pages_per_rpc"
	in := Input{Wanted: []plan.Tunable{{Name: name, Value: "4096", FromServer: true}}}
	tuner, _ := Next(Tuner{}, in)
	refused := lustre.Outcome{Name: name, State: snapshot.TunableRejected, Changed: true, Replaced: "64"}
	tuner, outcome := Apply(tuner, in.Clock, nil, nil, action.Tuned{Outcomes: []lustre.Outcome{refused}})
	if len(tuner.Report) != 1 || tuner.Complaint() != "" || len(outcome.Written) > 0 {
		t.Errorf("the report is %+v, the complaint %q, and to put back %v", tuner.Report, tuner.Complaint(), outcome.Written)
	}
}
