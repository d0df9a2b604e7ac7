package stackfsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// checkPeriod is how often the mounts' users are listed while a change waits.
	checkPeriod = 4 * time.Second
	// A drain that took nothing down is tried again after a few seconds at first, and one that did after a minute.
	// Each delay then doubles.
	harmlessFailures, longestHarmlessWait = 2, 5 * time.Minute
	harmfulFailures, longestHarmfulWait   = 6, 6 * time.Hour
)

// change is something that needs a node with no mount.
type change struct {
	// name tells one change from the next. It is empty if none is waiting.
	name string
	// reload means that the modules are replaced. Otherwise LNet only needs a look while nothing is mounted.
	reload bool
}

// drain takes all mounts down for a change. It starts only when every mount is the agent's own and unused.
type drain struct {
	change change
	// restart means that the client modules can load only after the network layer has been unloaded.
	restart bool
	// tries counts the drains for this change, so that one which does not help is not repeated at the same pace.
	tries  int
	nextAt time.Time
	// holders are who held up the last check.
	holders []snapshot.Task
	// refusers would not unmount in an earlier drain. They go first, so that they cannot waste the others' unmounts again.
	refusers []ledger.Group
	// refusersLeft says that one of them is still mounted.
	refusersLeft bool
	// mounts is how many there were when this drain began.
	mounts int
}

// Unmounts reports whether a drain wants a group's mounts removed now.
func (s *Stack) Unmounts(group ledger.Group) bool {
	d := &s.drain
	return s.Phase == TakingDown || s.Phase == Draining && (!d.refusersLeft || slices.Contains(d.refusers, group))
}

func (s *Stack) waitingChange(in Input) change {
	pending := s.Modules.Pending
	replaceable := pending != nil && !pending.Failed && !pending.Adopted
	// A parameter, such as LNet's port, may be just what a first mount needs, and nothing is there to disturb.
	mayMendMount := replaceable && pending.Version == "" && in.Failing && len(in.Mounts) == 0
	switch {
	case in.GiveUp != "":
		return change{name: in.GiveUp, reload: true}
	case s.drain.restart:
		return change{name: "restart", reload: true}
	case replaceable && in.MayUpgrade, mayMendMount:
		return change{name: pending.Message, reload: true}
	}
	return change{name: strings.Join(s.LNet.Waiting, ", ")}
}

func isBlocked(in Input) bool {
	return len(in.Pods) > 0 || in.Unproved || slices.ContainsFunc(in.Mounts, func(m Mount) bool { return !m.Removable })
}

func (s *Stack) drainIfNeeded(in Input, out *decide.Decision) {
	s.drain.refusersLeft = slices.ContainsFunc(in.Mounts, func(m Mount) bool { return slices.Contains(s.drain.refusers, m.Group) })
	switch s.Phase {
	case Up:
		s.checkIfDue(in, out)
	case Draining:
		s.continueDrain(in, out)
	case Loading:
		// LNet has not started on these modules, so nothing is mounted.
		if in.GiveUp != "" && s.loader.step == betweenRounds && !s.network.looking && !in.Busy && len(in.Mounts) == 0 {
			s.takeDown(in, out)
		}
	default:
	}
}

func (s *Stack) checkIfDue(in Input, out *decide.Decision) {
	d := &s.drain
	waiting := s.waitingChange(in)
	if waiting.name == "" {
		d.holders = nil
		return
	}
	if waiting != d.change {
		*d = drain{change: waiting, restart: d.restart, refusers: d.refusers}
	}
	switch {
	case isBlocked(in):
		d.holders = in.Pods
	case !in.Due(d.nextAt):
		out.WakeBy(d.nextAt)
	case s.loader.step != betweenRounds || !s.Fresh():
	case hasOtherSuperblocks(s.Superblocks, in.Mounts):
		d.holders = []snapshot.Task{{Command: "a mount that is under way, or that only a container still has"}}
	default:
		check := action.FindUsers{}
		for _, m := range in.Mounts {
			check.Mounts = append(check.Mounts, m.UsedMount)
		}
		s.Phase = Checking
		d.mounts = len(in.Mounts)
		out.Start = check
	}
}

// hasOtherSuperblocks reports whether a superblock would be left if all the mounts went.
func hasOtherSuperblocks(superblocks []lustre.Instance, mounts []Mount) bool {
	unnamed := 0
	for _, m := range mounts {
		if m.Instance.ID == "" {
			unnamed++
		}
	}
	others := slices.DeleteFunc(slices.Clone(superblocks), func(instance lustre.Instance) bool {
		return slices.ContainsFunc(mounts, func(m Mount) bool { return m.Instance == instance })
	})
	return len(others) > unnamed
}

func (s *Stack) afterCheck(clock decide.Clock, users action.Users) {
	s.Phase = Up
	s.drain.holders = users.Tasks
	s.drain.nextAt = clock.BackOff(2, checkPeriod)
	if users.Err == nil && len(users.Tasks) == 0 {
		s.Phase = Draining
		s.Invalidate()
	}
}

func (s *Stack) continueDrain(in Input, out *decide.Decision) {
	d := &s.drain
	held := false
	for _, m := range in.Mounts {
		if m.Held && s.Unmounts(m.Group) {
			held = true
			if !slices.Contains(d.refusers, m.Group) {
				d.refusers = append(slices.Clip(d.refusers), m.Group)
			}
		}
	}
	withdrawn := len(in.Mounts) > 0 && s.waitingChange(in).name == ""
	switch {
	case held, withdrawn, isBlocked(in):
		s.endDrain(in.Clock, len(in.Mounts) < d.mounts)
	case len(in.Mounts) > 0 || in.Busy || !s.Looked():
	case !d.change.reload || !s.Fresh() || len(s.Superblocks) > 0:
		// The last look, with nothing mounted, has made LNet's changes if it could.
		s.endDrain(in.Clock, d.mounts > 0)
	default:
		s.takeDown(in, out)
	}
}

func (s *Stack) takeDown(in Input, out *decide.Decision) {
	s.Phase = TakingDown
	s.UnloadError = ""
	out.Start = action.TakeDown{GiveUp: in.GiveUp}
}

// Holders are who held up the last check for a drain.
func (s *Stack) Holders() []snapshot.Task { return s.drain.holders }

func (s *Stack) endDrain(clock decide.Clock, tookAnyDown bool) {
	d := &s.drain
	s.Phase = Up
	d.nextAt = clock.BackOff(harmlessFailures+d.tries, longestHarmlessWait)
	if tookAnyDown {
		d.nextAt = clock.BackOff(harmfulFailures+d.tries, longestHarmfulWait)
	}
	d.tries++
}

func (s *Stack) afterTakeDown(clock decide.Clock, err error, out *decide.Decision) {
	if s.drain.change == tearDownChange {
		s.Phase = Down
		s.Err = err
		return
	}
	// While the client modules cannot load, nothing works that another try could disturb.
	s.endDrain(clock, !s.drain.restart)
	switch {
	case errors.Is(err, action.ErrObserveOnly):
		return
	case err != nil:
		s.UnloadError = "the modules could not be replaced: " + err.Error()
		out.Warn(snapshot.UpgradePending, "", s.UnloadError)
	default:
		s.drain.restart = false
	}
	s.loseLNet()
	s.Modules = modules.Result{}
	s.loader = loader{}
}

var tearDownChange = change{name: "teardown", reload: true}

// tearDown loads and configures nothing. The mounts go because no resource wants them.
func (s *Stack) tearDown(in Input, out *Decision) {
	if s.Phase == Loading {
		s.Phase = Draining
		s.drain = drain{change: tearDownChange}
		s.Invalidate()
	}
	n := &s.network
	retryAt := n.startedAt.Add(time.Second)
	switch {
	case s.Phase != Draining || n.looking:
	case n.stale || !n.listed && in.Due(retryAt):
		n.begin(in.Now)
		out.LNet.Start = action.ListSuperblocks{}
	case !n.listed:
		out.LNet.WakeBy(retryAt)
	case in.Busy || slices.ContainsFunc(in.Mounts, func(m Mount) bool { return m.Removable }):
	case len(s.Superblocks) > 0 && in.OwnsAny:
		s.Phase = Down
		s.Err = fmt.Errorf("the modules and LNet stay, because someone else has %s mounted", fileSystemNames(s.Superblocks))
	default:
		s.Phase = TakingDown
		out.Modules.Start = action.TakeDown{}
	}
}

func fileSystemNames(superblocks []lustre.Instance) string {
	var names []string
	for _, instance := range superblocks {
		names = append(names, instance.FSName)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
