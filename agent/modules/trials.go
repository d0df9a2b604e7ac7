package modules

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/jsonfile"
)

const (
	trialsFile   = "crashes.json"
	trialsFormat = 1
	// probation is how long a set stays on trial in each boot, from its first healthy mount.
	probation = 24 * time.Hour
)

// trial is a set in the kernel that would be blamed if the node went down now.
type trial struct {
	ID   string `json:"id"`
	Boot string `json:"boot"`
	// Loading means that a load has not returned.
	Loading bool `json:"loading,omitempty"`
	// Stopped means that the agent was stopped in good order, as it is when the node shuts down.
	Stopped bool `json:"stopped,omitempty"`
	// HealthyAt is when a mount was first healthy on it.
	HealthyAt time.Time `json:"healthyAt,omitzero"`
}

// trialRecord is on the disk before each load, so that the next boot can tell how this one ended.
type trialRecord struct {
	Format  int                       `json:"format"`
	Trial   *trial                    `json:"trial,omitempty"`
	Crashes map[string]modset.Crashes `json:"crashes,omitempty"`
}

// afterBoot ends the trial of an earlier boot.
func (r *trialRecord) afterBoot(boot string, now time.Time) {
	t := r.Trial
	if t == nil || t.Boot == boot {
		return
	}
	r.Trial = nil
	if t.Stopped && !t.Loading {
		if !t.HealthyAt.IsZero() {
			delete(r.Crashes, t.ID)
		}
		return
	}
	crashes := r.Crashes[t.ID]
	crashes.Count++
	crashes.Last = now
	if t.Loading {
		crashes.WhileLoading++
	}
	r.Crashes[t.ID] = crashes
}

// trials keeps the record. It has a lock of its own, so that an agent that is being stopped need not wait for a load.
type trials struct {
	path string
	log  *slog.Logger

	mu     sync.Mutex
	record trialRecord
	// resumed means that this agent acts, so the record is its to write.
	resumed bool
	stopped bool
}

func (t *trials) read(boot string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := readJSON(t.path, &t.record); err != nil || t.record.Format != trialsFormat {
		if !errors.Is(err, fs.ErrNotExist) {
			t.log.Warn("ignoring the record of crashes", "format", t.record.Format, "error", err)
		}
		t.record = trialRecord{Format: trialsFormat}
	}
	if t.record.Crashes == nil {
		t.record.Crashes = map[string]modset.Crashes{}
	}
	t.record.afterBoot(boot, now)
}

func (t *trials) crashes() map[string]modset.Crashes {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.record.Crashes)
}

// update writes the record if change reports that it has changed it. A node with a full disk still needs its modules,
// so a failure is only logged.
func (t *trials) update(change func(*trialRecord) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !change(&t.record) {
		return
	}
	if t.record.Trial != nil {
		t.record.Trial.Stopped = t.stopped
	}
	if err := jsonfile.WriteSynced(t.path, t.record); err != nil {
		t.log.Warn("cannot record the modules on trial, so a crash may not count against them", "error", err)
	}
}

// resume takes over from an earlier agent, and writes down what became of the last boot's trial.
func (t *trials) resume() {
	t.update(func(r *trialRecord) bool {
		first := !t.resumed
		t.resumed = true
		return first && (r.Trial != nil || stampOf(t.path) != "")
	})
}

func (t *trials) stop() {
	t.update(func(r *trialRecord) bool {
		t.stopped = true
		return t.resumed && r.Trial != nil
	})
}

func (t *trials) beforeLoad(id, boot string) {
	t.update(func(r *trialRecord) bool {
		r.Trial = &trial{ID: id, Boot: boot, Loading: true}
		return true
	})
}

// afterLoad notes that the kernel has come back from a load. It is also for a load that an earlier agent did not see end.
func (t *trials) afterLoad() {
	t.update(func(r *trialRecord) bool {
		if r.Trial == nil || !r.Trial.Loading {
			return false
		}
		r.Trial.Loading = false
		return true
	})
}

// drop ends the trial of a set that has left the kernel, or never got in.
func (t *trials) drop() {
	t.update(func(r *trialRecord) bool {
		had := r.Trial != nil
		r.Trial = nil
		return had
	})
}

func (t *trials) healthy(now time.Time) {
	t.update(func(r *trialRecord) bool {
		if r.Trial == nil || !r.Trial.HealthyAt.IsZero() {
			return false
		}
		r.Trial.HealthyAt = now
		return true
	})
}

// acquit ends a trial whose probation is over, and reports whether it did.
func (t *trials) acquit(now time.Time) (acquitted bool) {
	t.update(func(r *trialRecord) bool {
		acquitted = r.Trial != nil && !r.Trial.HealthyAt.IsZero() && now.Sub(r.Trial.HealthyAt) >= probation
		if acquitted {
			delete(r.Crashes, r.Trial.ID)
			r.Trial = nil
		}
		return acquitted
	})
	return acquitted
}
