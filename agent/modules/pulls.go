package modules

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

const (
	pullDeadline = 15 * time.Minute
	// pullPatience is how long a call waits for a pull that it has just started.
	pullPatience = time.Second
	// pullGrace is how long a pull may hold back the sources that come after it.
	pullGrace = time.Minute
	// A failed pull is tried again after firstPullRetry, doubling up to maxPullRetry.
	firstPullRetry = 5 * time.Second
	maxPullRetry   = 5 * time.Minute
	// tagLifetime is how long a tag is taken not to have moved.
	tagLifetime = time.Hour
	// urgentRetry bounds all these waits on a node that has no modules.
	urgentRetry = time.Minute
)

// pull is the latest attempt on one reference.
type pull struct {
	cancel context.CancelFunc
	// done is nil unless it is under way.
	done      chan struct{}
	startedAt time.Time
	err       error
	failures  int
	// The next attempt comes after a share of wait. The share is random, since all nodes ask the same registry.
	wait  time.Duration
	share float64
	// announced is set once the end of that wait has renewed the survey.
	announced bool
	discarded bool
}

func (p *pull) isDue(now time.Time, urgent bool) bool {
	wait := p.wait
	if urgent {
		wait = min(wait, urgentRetry)
	}
	return p.done == nil && now.Sub(p.startedAt).Abs() >= time.Duration(p.share*float64(wait))
}

// cachedImage has a directory, or else a problem.
type cachedImage struct {
	name, dir string
	problem   *kmod.Problem
	// coming means that it is worth waiting for, and late that it no longer is, though its pull goes on.
	coming, late bool
}

func (c *imageCache) setUrgent(urgent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.urgent = urgent
}

// generation changes when get may have something new to say or to do.
func (c *imageCache) generation(now time.Time) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pulls {
		if !p.announced && p.isDue(now, c.urgent) {
			p.announced = true
			c.changes++
		}
	}
	return c.changes
}

// get answers from the cache if it can, so that a reboot needs no registry.
func (c *imageCache) get(now time.Time, source, release string, mayPull bool) cachedImage {
	ref, err := oci.ParseReference(source, release)
	if err != nil {
		return cachedImage{problem: &kmod.Problem{Reason: kmod.NoModulesForKernel, Message: err.Error(), Fix: "correct modules.bundles"}}
	}
	image := cachedImage{name: ref.String()}
	var digest string
	digest, image.dir = c.cached(image.name, mayPull)
	if mayPull && image.dir != "" {
		c.touch(image.name)
	}
	if mayPull && (image.dir == "" || !ref.Pinned()) {
		haveOwn := image.dir != "" && stampOf(filepath.Join(image.dir, kmod.BundleTrees, release)) != ""
		wanted := request{source: source, release: release, ref: ref, have: digest, haveOwn: haveOwn}
		if started := c.start(now, wanted); started != nil && image.dir == "" {
			select {
			case <-started:
				_, image.dir = c.cached(image.name, mayPull)
			case <-time.After(pullPatience):
			}
		}
	}
	if image.dir != "" {
		return image
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch p := c.pulls[image.name]; {
	case !mayPull:
		image.problem = &kmod.Problem{Reason: waiting, Message: image.name + " would have to be pulled first", Fix: "let the agent run, and it pulls the image"}
		image.coming = true
	case p == nil || p.err == nil:
		image.problem = &kmod.Problem{Reason: waiting, Message: "pulling " + image.name, Fix: "wait for the registry"}
		image.late = c.isStalled(now)
		image.coming = !image.late
	case errors.Is(p.err, fs.ErrNotExist):
		image.problem = oci.Absent(ref, release, p.err)
	default:
		image.problem = c.pullProblem(image.name, p.err)
	}
	return image
}

// isStalled reports whether any pull has outlasted its grace. Many images then cost no longer a wait than one.
func (c *imageCache) isStalled(now time.Time) bool {
	for _, p := range c.pulls {
		if p.done != nil && now.Sub(p.startedAt) >= pullGrace {
			return true
		}
	}
	return false
}

// start begins a pull if one is due, and returns a channel that closes at its end.
func (c *imageCache) start(now time.Time, r request) <-chan struct{} {
	ref, have := r.ref, r.have
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pullOf(ref.String())
	vanished := have == "" && p.err == nil && p.done == nil
	if !vanished && !p.isDue(now, c.urgent) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), pullDeadline)
	done := make(chan struct{})
	p.cancel = cancel
	p.done = done
	p.startedAt = now
	go func() {
		defer close(done)
		defer cancel()
		fetched, err := c.fetch(ctx, r)
		if fetched.changed {
			debug.FreeOSMemory()
		}
		if err != nil {
			c.log.Warn("cannot pull modules", "image", ref.String(), "error", err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		p.end(err, have != "")
		if fetched.borrowed {
			// Someone may be about to push the kernel's own.
			p.wait = min(p.wait, maxPullRetry)
		}
		if fetched.changed || have == "" {
			c.changes++
		}
	}()
	return done
}

func (c *imageCache) pullOf(name string) *pull {
	if c.pulls[name] == nil {
		c.pulls[name] = &pull{}
	}
	return c.pulls[name]
}

func (p *pull) end(err error, hasCopy bool) {
	p.err = err
	p.done = nil
	p.announced = false
	p.wait = tagLifetime
	p.share = 0.5 + rand.Float64()/2
	switch {
	case err == nil:
		p.failures = 0
	case !hasCopy:
		p.wait = min(firstPullRetry<<min(p.failures, 10), maxPullRetry)
		p.failures++
	}
}

// discard drops a damaged image so that it is pulled again. It does so once: the damage may be the registry's too.
func (c *imageCache) discard(image cachedImage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pullOf(image.name)
	if p.discarded {
		return false
	}
	p.discarded = true
	p.wait = 0
	c.changes++
	return os.RemoveAll(image.dir) == nil
}
