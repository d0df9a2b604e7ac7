package linkguard

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// networkOn has one interface, on a link that works.
func networkOn(t *testing.T, link string, givenUp bool) *lnet.State {
	id, err := nid.ParseNID("10.0.0.17@tcp")
	if err != nil {
		t.Fatal(err)
	}
	return &lnet.State{
		Interfaces: []lnet.Interface{{NID: id, Link: link, GivenUp: givenUp}},
		Links:      []lnet.Link{{Name: link, Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.17/24")}}},
	}
}

func TestWhatTheGuardDoes(t *testing.T) {
	const waits, revives, ends = "waits", "revives", "ends"
	type look struct {
		at   time.Duration
		seen sight
		want string
	}
	working := sight{network: networkOn(t, "eth0", false)}
	givenUp := sight{network: networkOn(t, "eth0", true)}
	withAgent := sight{network: working.network, agentRuns: true}
	var inVain []look
	for range eagerRevivals {
		inVain = append(inVain, look{0, givenUp, revives})
	}
	inVain = append(inVain, look{time.Second, givenUp, waits})

	for name, looks := range map[string][]look{
		"it revives only a link that was given up":  {{0, working, waits}, {time.Hour, givenUp, revives}},
		"it revives while a new agent is starting":  {{0, sight{network: givenUp.network, agentRuns: true}, revives}},
		"a failed read does not end it":             {{0, sight{}, waits}, {time.Second, givenUp, revives}},
		"it ends when it is dismissed":              {{0, sight{network: givenUp.network, dismissed: true}, ends}},
		"it ends when LNet has stopped":             {{0, sight{network: &lnet.State{}}, ends}},
		"it ends where no pod has the link's name":  {{0, sight{network: networkOn(t, "ens5", true)}, ends}},
		"it ends where LNet has an alias":           {{0, sight{network: networkOn(t, "eth0:1", false)}, ends}},
		"it ends after a day, even with no reading": {{23 * time.Hour, working, waits}, {24 * time.Hour, sight{}, ends}},
		"it ends once an agent has run for a minute": {
			{time.Hour, withAgent, waits},
			{time.Hour + 59*time.Second, withAgent, waits},
			{time.Hour + time.Minute, withAgent, ends},
		},
		"an agent that keeps crashing does not end it": {
			{0, withAgent, waits},
			{30 * time.Second, working, waits},
			{time.Minute, withAgent, waits},
		},
		"revivals that do not help slow down": append(slices.Clone(inVain),
			look{revivalPause, givenUp, revives}, look{revivalPause, givenUp, waits}),
		"one that helps makes it eager again": append(slices.Clone(inVain),
			look{time.Second, working, waits}, look{time.Second, givenUp, revives}),
	} {
		t.Run(name, func(t *testing.T) {
			w := watch{started: time.Unix(1e9, 0)}
			for i, look := range looks {
				look.seen.now = w.started.Add(look.at)
				links, done := w.next(look.seen)
				got := waits
				if len(links) > 0 {
					got = revives
				} else if done {
					got = ends
				}
				if got != look.want {
					t.Fatalf("at look %d, after %v, the guard %s; want: %s", i, look.at, got, look.want)
				}
			}
		})
	}
}

func TestWhichVersionsAreAffected(t *testing.T) {
	for version, want := range map[string]bool{
		"": false, "2.12.9\n": false, "2.15.8\n": true, "2.15.6_fsx13\n": true, "2.16.1\n": true, "2.17.0\n": false,
	} {
		if got := affected(version); got != want {
			t.Errorf("affected(%q) = %t; want %t", version, got, want)
		}
	}
}
