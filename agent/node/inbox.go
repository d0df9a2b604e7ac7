package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// gatherPeriod is the least time between two wake-ups for news that comes in bursts. Each pod that starts brings
// several pieces, and a turn for each would take the CPU from the pods that follow.
const gatherPeriod = 200 * time.Millisecond

// mail is what has happened since the loop last looked.
type mail struct {
	config     *config.Set
	uses       *[]Use
	crowds     map[string]plan.Crowd
	askRuntime func(context.Context) (bool, error)

	mountsChanged  bool
	linksChanged   bool
	serverSettings []state.Pushed
	results        []finished
}

// inbox is the only way into the loop. It is safe for concurrent use.
type inbox struct {
	wake chan struct{}
	// lastSerial numbers the calls whose results come here.
	lastSerial atomic.Uint64

	mu   sync.Mutex
	mail mail
	// gatheredWakeAt is the time of the latest wake-up for gathered news, which may be still to come.
	gatheredWakeAt time.Time
}

func newInbox() *inbox { return &inbox{wake: make(chan struct{}, 1)} }

func (in *inbox) put(add func(*mail)) {
	in.mu.Lock()
	add(&in.mail)
	in.mu.Unlock()
	signal(in.wake)
}

// gather is put for news that can wait. The first piece wakes the loop at once, and those that follow share a wake-up.
// A turn that comes sooner takes them too, so the loop never decides without them.
func (in *inbox) gather(add func(*mail)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	add(&in.mail)
	now := time.Now()
	if in.gatheredWakeAt.After(now) {
		return
	}
	if next := in.gatheredWakeAt.Add(gatherPeriod); next.After(now) {
		in.gatheredWakeAt = next
		time.AfterFunc(next.Sub(now), func() { signal(in.wake) })
		return
	}
	in.gatheredWakeAt = now
	signal(in.wake)
}

func (in *inbox) take() mail {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.mail
	in.mail = mail{}
	return taken
}

// watcher puts the kernel's events in the inbox.
func (in *inbox) watcher() host.Watcher {
	return host.Watcher{
		Mounts: func() { in.gather(func(m *mail) { m.mountsChanged = true }) },
		Links:  func() { in.put(func(m *mail) { m.linksChanged = true }) },
		ServerSetting: func(name, value string) {
			in.put(func(m *mail) { m.serverSettings = append(m.serverSettings, state.Pushed{Name: name, Value: value}) })
		},
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
