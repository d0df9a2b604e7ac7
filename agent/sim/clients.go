package sim

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

type clients struct{ *Node }

func (m *Mount) instance() lustre.Instance {
	name, _, _ := strings.Cut(m.Imports[0].Target, "-MDT")
	return lustre.Instance{FSName: name, ID: fmt.Sprintf("%016x", m.ID)}
}

// onMount reads or changes the mount that has an instance.
func onMount[T any](c clients, handle lustre.Mount, use func(*State, *Mount) T) (T, error) {
	return ask(c.Node, func(s *State) (value T, _ error) {
		for _, m := range s.Mounts {
			if m.instance() == handle.Instance {
				return use(s, m), nil
			}
		}
		return value, os.ErrNotExist
	})
}

func (c clients) Instances(context.Context) ([]lustre.Instance, error) {
	return ask(c.Node, func(s *State) (instances []lustre.Instance, _ error) {
		for _, m := range s.Mounts {
			instances = append(instances, m.instance())
		}
		return instances, nil
	})
}

func (c clients) Identify(_ context.Context, handle lustre.Mount, _ []lustre.Instance) (lustre.Instance, error) {
	return ask(c.Node, func(s *State) (lustre.Instance, error) {
		if m := s.Mounts[handle.Path]; m != nil {
			return m.instance(), nil
		}
		return lustre.Instance{}, os.ErrNotExist
	})
}

func (c clients) Read(_ context.Context, handle lustre.Mount, detailed bool) (lustre.Client, error) {
	return onMount(c, handle, func(_ *State, m *Mount) (client lustre.Client) {
		for _, imp := range m.Imports {
			client.Imports = append(client.Imports, imp.Import)
		}
		if detailed {
			client.ServerVersion, client.IO = Version, &snapshot.IO{Operations: map[string]uint64{}}
		}
		return client
	})
}

func (s *State) serves(imp Import) bool {
	return imp.State == lustre.Full && s.reaches(imp.Server.Host)
}

// request blocks until the metadata server answers.
func (c clients) request(ctx context.Context, handle lustre.Mount) error {
	if _, err := onMount(c, handle, func(s *State, _ *Mount) int { s.Probes++; return s.Probes }); err != nil {
		return err
	}
	for {
		if served, err := onMount(c, handle, func(s *State, m *Mount) bool { return s.serves(m.Imports[0]) }); served || err != nil {
			return err
		}
		if err := sleep(ctx, pollPeriod); err != nil {
			return err
		}
	}
}

func (c clients) Probe(ctx context.Context, _ string, handle lustre.Mount) error {
	return c.request(ctx, handle)
}

var halfFull = lustre.Space{Bytes: 1 << 40, AvailableBytes: 1 << 39, Inodes: 1 << 20, FreeInodes: 1 << 19}

func (c clients) Space(ctx context.Context, handle lustre.Mount) (lustre.Space, error) {
	return halfFull, c.request(ctx, handle)
}

func (c clients) TargetSpace(_ context.Context, handle lustre.Mount, target lustre.Import) (lustre.Space, error) {
	return onMount(c, handle, func(s *State, _ *Mount) lustre.Space {
		space := halfFull
		if s.Probes++; slices.Contains(s.FullTargets, target.Target) {
			space.AvailableBytes = 0
		}
		return space
	})
}

func (c clients) Reconnect(_ context.Context, handle lustre.Mount, targets []lustre.Import) error {
	_, err := onMount(c, handle, func(s *State, m *Mount) bool {
		for i, imp := range m.Imports {
			if imp.State == lustre.Disconnected && s.reaches(imp.Server.Host) && slices.ContainsFunc(targets, func(t lustre.Import) bool { return t.Target == imp.Target }) {
				m.Imports[i].connect(time.Now())
			}
		}
		return true
	})
	return err
}

// Pass has nothing to do: a simulated target never restarts.
func (clients) Pass(context.Context, []lustre.Notice) error { return nil }

func (c clients) Tune(_ context.Context, tuning lustre.Tuning) ([]lustre.Outcome, error) {
	if tuning.Mount.Instance.ID == "" {
		return ask(c.Node, func(s *State) ([]lustre.Outcome, error) { return tune(s.Tunables, tuning), nil })
	}
	return onMount(c, tuning.Mount, func(_ *State, m *Mount) []lustre.Outcome { return tune(m.Tunables, tuning) })
}

// ScanTasks finds a mount's holder waiting while any of the mount's targets is out of reach.
func (c clients) ScanTasks(context.Context) (lustre.Scan, error) {
	return ask(c.Node, func(s *State) (scan lustre.Scan, _ error) {
		for path, m := range s.Mounts {
			if s.Holders[path] != "" && slices.ContainsFunc(m.Imports, func(imp Import) bool { return imp.Kind != snapshot.MGS && !s.serves(imp) }) {
				scan.Waiters = append(scan.Waiters, lustre.Waiter{Task: holder(s, path), Thread: 1000 + m.ID})
			}
		}
		return scan, nil
	})
}
