package node

import (
	"context"
	"maps"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/health"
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
	job      job
	total    lustre.Space
	totalAt  time.Time
	targets  map[string]lustre.Space
	askedAt  map[string]time.Time
	latestAt time.Time

	capacity    *snapshot.Capacity
	impairments []snapshot.Impairment
}

// offerSpace leaves somebody else's mount alone, since asking makes it busy for a moment.
func (l *loop) offerSpace(c *candidates, m *attachment) {
	w, s := m.watch, &m.watch.space
	if m.foreign || s.job.running || !w.judgement.Ready || l.once {
		return
	}
	if s.totalAt.IsZero() {
		s.totalAt, s.latestAt = l.now.Add(-health.SpacePeriod), l.now
		s.targets, s.askedAt = map[string]lustre.Space{}, map[string]time.Time{}
	}
	c.add(s.totalAt, health.SpacePeriod, func() { l.askSpace(m, nil) })
	var oldest *lustre.Import
	for i, imp := range w.client.Imports {
		connected := imp.Kind != snapshot.MGS && imp.State == lustre.Full && w.judgement.Targets[i].State == snapshot.TargetUp
		if connected && (oldest == nil || s.askedAt[imp.Target].Before(s.askedAt[oldest.Target])) {
			oldest = &w.client.Imports[i]
		}
	}
	if oldest != nil {
		// Its period is the long one, so that it yields to the probes that judge health.
		due := latest(s.askedAt[oldest.Target].Add(health.SpacePeriod), s.latestAt.Add(spaceGap))
		c.add(due.Add(-health.SpacePeriod), health.SpacePeriod, func() { l.askSpace(m, oldest) })
	}
}

// askSpace asks one target or, with none, the file system.
func (l *loop) askSpace(m *attachment, target *lustre.Import) {
	s, handle := &m.watch.space, m.handle()
	if target == nil {
		s.totalAt = l.now
	} else {
		s.askedAt[target.Target], s.latestAt = l.now, l.now
	}
	l.startRoutine(&s.job, health.LookupTimeout, func(ctx context.Context) func() {
		var answer lustre.Space
		var err error
		if target == nil {
			answer, err = l.host.Clients.Space(ctx, handle)
		} else {
			answer, err = l.host.Clients.TargetSpace(ctx, handle, *target)
		}
		return func() {
			switch {
			case err != nil:
				l.log.Debug("no word on free space", "stage", m.name, "cause", err)
				return
			case target == nil:
				s.total = answer
			default:
				s.targets[target.Target] = answer
			}
			maps.DeleteFunc(s.targets, func(name string, _ lustre.Space) bool { return l.now.Sub(s.askedAt[name]) > spaceMemory })
			capacity, impairments := health.Capacity(s.total, s.targets)
			s.capacity, s.impairments = &capacity, impairments
		}
	})
}
