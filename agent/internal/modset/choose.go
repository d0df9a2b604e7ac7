package modset

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// RetryInterval spaces the tries of a set that the kernel refused, when there is no other.
const RetryInterval = time.Minute

// Kind is a kind of source.
type Kind int

// The values of [Kind].
const (
	Host Kind = iota
	Directory
	Image
	// Kept is the agent's copy of a set that worked. Such sources come after all others.
	Kept
)

// Offer is what one source has for a kernel: a set, or the problem that it has none.
type Offer struct {
	Kind    Kind
	Set     *Set
	Problem *kmod.Problem
	// Empty means that the source has nothing for this kernel, as against something that is wrong.
	Empty bool
	// Coming means that the answer is still on its way, as while an image is pulled.
	Coming bool
	// Late means that it is too, but is no longer waited for.
	Late bool
}

// Refusal is the kernel's refusal of a set in this boot.
type Refusal struct {
	Problem *kmod.Problem `json:"problem"`
	Time    time.Time     `json:"time"`
}

// Facts are what is known beside the offers.
type Facts struct {
	Now time.Time
	// Loaded are the modules that a set must go with. A fresh boot has none.
	Loaded map[string]kmod.Loaded
	// Refusals are keyed by [Set.Fingerprint], and Crashes by [Set.ID].
	Refusals map[string]Refusal
	Crashes  map[string]Crashes
}

// Choice is the answer.
type Choice struct {
	// Offer is the chosen one. Without a Set, its Problem says why there is none, or none yet.
	Offer
	// LastResort means that the set has failed before, and is chosen for want of any other.
	LastResort bool
	// PassedOver are the configured sources that came before it, each with a Problem.
	PassedOver []Offer
}

// Choose picks the first set that fits, has not failed, and has every wanted driver; failing that, the first that lacks the
// fewest drivers. It asks for no more offers than it needs, since making one may take a pull.
func Choose(offers iter.Seq[Offer], facts Facts) Choice {
	var passedOver []Offer
	var best, lastResort Choice
	for offer := range offers {
		if offer.Kind == Kept && !mayGoBack(passedOver, facts) {
			break
		}
		candidate := Choice{Offer: offer, PassedOver: slices.Clone(passedOver)}
		if offer.Coming {
			return candidate
		}
		if offer.Set != nil {
			offer.Problem, candidate.LastResort = facts.objection(offer.Set)
		}
		switch {
		case offer.Problem == nil && len(offer.Set.DriverFaults) == 0:
			return candidate
		case offer.Problem == nil:
			offer.Problem = offer.Set.DriverProblem()
			if best.Set == nil || len(offer.Set.DriverFaults) < len(best.Set.DriverFaults) {
				best = candidate
			}
		case candidate.LastResort && lastResort.Set == nil:
			lastResort = candidate
			lastResort.Problem = offer.Problem
		}
		if offer.Kind != Kept {
			passedOver = append(passedOver, offer)
		}
	}
	switch {
	case best.Set != nil:
		return best
	case lastResort.Set != nil:
		return lastResort
	}
	return Choice{Offer: Offer{Problem: summarize(passedOver)}, PassedOver: passedOver}
}

// mayGoBack is false if the modules were simply taken away from the node, unless a part of them is loaded.
// An image is another matter: a push for one kernel can replace those of all others.
func mayGoBack(passedOver []Offer, facts Facts) bool {
	return len(facts.Loaded) > 0 || slices.ContainsFunc(passedOver, func(o Offer) bool { return !o.Empty || o.Kind == Image })
}

// objection returns what speaks against a set that fits the kernel, and whether it may be tried if there is no other.
func (f Facts) objection(set *Set) (problem *kmod.Problem, lastResort bool) {
	differing := set.Differing(f.Loaded)
	if refusal := f.Refusals[set.Fingerprint()]; refusal.Problem != nil {
		return refusal.Problem, len(differing) == 0 && f.Now.Sub(refusal.Time).Abs() >= RetryInterval
	}
	if crashes := f.Crashes[set.ID()]; crashes.GivenUp(f.Now) {
		return crashes.problem(set), len(differing) == 0 && crashes.mayBePowerCuts()
	}
	if len(differing) > 0 {
		return &kmod.Problem{
			Reason: kmod.ModuleVersionsMixed,
			Message: fmt.Sprintf("the loaded %s and Lustre %s from %s are of different builds, so the rest was not loaded",
				strings.Join(differing, ", "), set.Version, set.Origin),
			Fix: "unload those modules or reboot, or supply the build that they came from",
		}, false
	}
	return nil, false
}

// DriverProblem says why the set lacks wanted drivers.
func (s *Set) DriverProblem() *kmod.Problem {
	return &kmod.Problem{
		Reason:  kmod.Reason(snapshot.NetworkDriverMissing),
		Message: strings.Join(slices.Sorted(maps.Values(s.DriverFaults)), "; "),
		Fix:     "supply a set with " + strings.Join(slices.Sorted(maps.Keys(s.DriverFaults)), " and "),
	}
}

// summarize takes its reason from the first source that had something to offer.
// The sources that had nothing are named only if no modules were found at all.
func summarize(offers []Offer) *kmod.Problem {
	telling := slices.DeleteFunc(slices.Clone(offers), func(o Offer) bool { return o.Empty })
	if len(telling) == 0 || telling[0].Problem.Reason == kmod.NoModulesForKernel {
		telling = append(telling, offers...)
	}
	if len(telling) == 0 {
		return &kmod.Problem{Reason: kmod.NoModulesForKernel, Message: "there is no source of modules", Fix: "add a bundle"}
	}
	var messages []string
	for _, o := range telling {
		if !slices.Contains(messages, o.Problem.Message) {
			messages = append(messages, o.Problem.Message)
		}
	}
	summary := *telling[0].Problem
	summary.Message = strings.Join(messages, "; ")
	return &summary
}
