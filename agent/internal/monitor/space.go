package monitor

import (
	"maps"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/action"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

const (
	// spaceGap keeps the questions to single targets to a small share of the probes.
	spaceGap = 5 * time.Second
	// spaceMemory is how long the answer of a target that has gone idle is believed.
	spaceMemory = 30 * time.Minute
)

// space is what a mount's servers last said of their room.
type space struct {
	total   lustre.Space
	totalAt time.Time
	// targets has each one's last answer, however old.
	targets map[string]lustre.Space
	askedAt map[string]time.Time
	// latestAt is when a single target was last asked.
	latestAt time.Time

	capacity    *snapshot.Capacity
	impairments []snapshot.Impairment
}

// begin makes the first question due, once the mount is ready.
func (s *space) begin(now time.Time) {
	if s.totalAt.IsZero() {
		s.totalAt = now.Add(-health.SpacePeriod)
		s.latestAt = now
		s.targets = map[string]lustre.Space{}
		s.askedAt = map[string]time.Time{}
	}
}

// nextTarget returns the connected target that was asked longest ago, if there is one, and when to ask it.
func (s *space) nextTarget(imports []lustre.Import, targets []snapshot.Target) (*lustre.Import, time.Time) {
	oldest := -1
	for i, imp := range imports {
		connected := imp.Kind != snapshot.MGS && imp.State == lustre.Full && targets[i].State == snapshot.TargetUp
		if connected && (oldest < 0 || s.askedAt[imp.Target].Before(s.askedAt[imports[oldest].Target])) {
			oldest = i
		}
	}
	if oldest < 0 {
		return nil, time.Time{}
	}
	target := imports[oldest]
	return &target, latest(s.askedAt[target.Target].Add(health.SpacePeriod), s.latestAt.Add(spaceGap))
}

// asking notes a question to one target or, with none, to the file system.
func (s *space) asking(now time.Time, target *lustre.Import) {
	if target == nil {
		s.totalAt = now
		return
	}
	s.askedAt[target.Target] = now
	s.latestAt = now
}

// afterSpace gives one target's answer to every mount of its file system. The total is each mount's own.
func (m *Monitor) afterSpace(now time.Time, asker *watch, told action.SpaceTold) {
	asker.space.apply(now, told, asker.client.Imports)
	if told.Err != nil || told.Target == "" {
		return
	}
	for _, w := range m.watches {
		if w != asker && w.identity == asker.identity && w.space.targets != nil {
			w.space.askedAt[told.Target] = now
			w.space.apply(now, told, w.client.Imports)
		}
	}
}

func (s *space) apply(now time.Time, told action.SpaceTold, imports []lustre.Import) {
	switch {
	case told.Err != nil:
		return
	case told.Target == "":
		s.total = told.Space
	default:
		s.targets[told.Target] = told.Space
	}
	recent := maps.Clone(s.targets)
	maps.DeleteFunc(recent, func(name string, _ lustre.Space) bool { return now.Sub(s.askedAt[name]) > spaceMemory })
	total := s.total
	if total.Withheld {
		total = s.sum(imports)
	}
	capacity, impairments := health.Capacity(total, recent)
	s.impairments = impairments
	if total.Bytes > 0 {
		s.capacity = &capacity
	}
}

// sum adds up the OSTs' bytes and the MDTs' inodes. It is zero until every active target has answered.
func (s *space) sum(imports []lustre.Import) (total lustre.Space) {
	for _, imp := range imports {
		switch told, answered := s.targets[imp.Target]; {
		case imp.Deactivated || imp.Kind == snapshot.MGS:
		case !answered:
			return lustre.Space{}
		case imp.Kind == snapshot.OST:
			total.Bytes += told.Bytes
			total.AvailableBytes += told.AvailableBytes
		default:
			total.Inodes += told.Inodes
			total.FreeInodes += told.FreeInodes
		}
	}
	return total
}
