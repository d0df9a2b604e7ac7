package rig

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Signal is the history of something that says whether a client is healthy, such as a Node's label.
type Signal struct {
	mu    sync.Mutex
	spans []Span
}

// Span is a time in which a [Signal] was bad. To is zero while that lasts.
type Span struct{ From, To time.Time }

// Watch asks healthy five times a second, until the test ends.
func Watch(t testing.TB, healthy func(context.Context) bool) *Signal {
	s := new(Signal)
	ctx := t.Context()
	s.record(healthy(ctx))
	go func() {
		for ctx.Err() == nil {
			time.Sleep(200 * time.Millisecond)
			s.record(healthy(ctx))
		}
	}()
	return s
}

func (s *Signal) record(good bool) {
	if good == s.Good() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if good {
		s.spans[len(s.spans)-1].To = time.Now()
	} else {
		s.spans = append(s.spans, Span{From: time.Now()})
	}
}

// Good is the latest answer.
func (s *Signal) Good() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.spans) == 0 || !s.spans[len(s.spans)-1].To.IsZero()
}

// BadSince lists the bad spans that began after a time, oldest first.
func (s *Signal) BadSince(since time.Time) []Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.spans), func(span Span) bool { return span.From.Before(since) })
}

// FirstImportsConnected is all that a client without the agent knows of its health: whether its imports of
// MDT0000 and OST0000 are connected or idle. The guest must have mounted the file system once.
func FirstImportsConnected(t testing.TB, g *lab.Guest, fsName string) func(context.Context) bool {
	t.Helper()
	const find = "find /proc/fs/lustre /sys/kernel/debug/lustre -path '*/[om][sd]c/%s-???0000-*' -name '*_server_uuid'"
	files := strings.Fields(g.Sh(t, find, fsName))
	if len(files) != 2 {
		t.Fatalf("want the state of one MDT and one OST; found %v", files)
	}
	return func(ctx context.Context) bool {
		return !slices.ContainsFunc(files, func(file string) bool {
			state, _ := g.ReadFile(ctx, file)
			return !strings.Contains(string(state), "FULL") && !strings.Contains(string(state), "IDLE")
		})
	}
}
