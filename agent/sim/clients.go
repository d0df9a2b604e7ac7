package sim

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

type clients struct{ process }

// onInstance returns a function that reads or changes each mount of an instance.
func onInstance[T any](instance lustre.Instance, use func(*State, *Mount) T) func(*State) (T, error) {
	return func(s *State) (value T, err error) {
		err = os.ErrNotExist
		for _, m := range s.allMounts() {
			if m.instance() == instance {
				value, err = use(s, m), nil
			}
		}
		return value, err
	}
}

func (c clients) Instances(ctx context.Context) ([]lustre.Instance, error) {
	return call(ctx, c.process, CallInstances, "", func(s *State) (instances []lustre.Instance, _ error) {
		for _, m := range s.allMounts() {
			if m.NFS == nil && !slices.Contains(instances, m.instance()) {
				instances = append(instances, m.instance())
			}
		}
		return instances, nil
	})
}

func (c clients) Identify(ctx context.Context, handle lustre.Mount, _ []lustre.Instance) (lustre.Instance, error) {
	return call(ctx, c.process, CallIdentify, handle.Path, func(s *State) (lustre.Instance, error) {
		if m := s.Mounts[handle.Path]; m != nil {
			return m.instance(), nil
		}
		return lustre.Instance{}, os.ErrNotExist
	})
}

func (c clients) Read(ctx context.Context, handle lustre.Mount, detailed bool) (lustre.Client, error) {
	return call(ctx, c.process, CallRead, handle.Path, onInstance(handle.Instance, func(s *State, m *Mount) (client lustre.Client) {
		for _, imp := range m.Imports {
			imp.Servers = slices.Clone(imp.Servers)
			if len(imp.Servers) == 0 {
				imp.Servers = []nid.NID{imp.Server}
			}
			if s.Lockdown {
				imp.Servers = nil
			}
			client.Imports = append(client.Imports, imp.Import)
		}
		if detailed {
			client.ServerVersion, client.IO = Version, &snapshot.IO{Operations: map[string]uint64{}}
		}
		return client
	}))
}

// request blocks until the metadata server answers.
func (c clients) request(ctx context.Context, name string, handle lustre.Mount) error {
	if err := c.travel(ctx, name+handle.Path+handle.Instance.ID); err != nil {
		return err
	}
	if err := c.Change(func(s *State) { s.Probes++ }); err != nil {
		return err
	}
	for {
		served, err := ask(c.Node, onInstance(handle.Instance, func(s *State, m *Mount) bool { return s.request(&m.Imports[0], time.Now()) }))
		if served || err != nil {
			return err
		}
		if err := sleep(ctx, pollPeriod); err != nil {
			return err
		}
	}
}

func (c clients) Probe(ctx context.Context, _ string, handle lustre.Mount) error {
	return c.request(ctx, "probe", handle)
}

var halfFull = lustre.Space{Bytes: 1 << 40, AvailableBytes: 1 << 39, Inodes: 1 << 20, FreeInodes: 1 << 19}

func (c clients) Space(ctx context.Context, handle lustre.Mount) (lustre.Space, error) {
	if withheld, _ := ask(c.Node, func(s *State) (bool, error) { return s.ProjectRoots, nil }); withheld {
		return lustre.Space{Withheld: true}, nil
	}
	return halfFull, c.request(ctx, "space", handle)
}

func (c clients) TargetSpace(ctx context.Context, handle lustre.Mount, target lustre.Import) (lustre.Space, error) {
	return call(ctx, c.process, "target-space", handle.Path, onInstance(handle.Instance, func(s *State, _ *Mount) lustre.Space {
		s.Probes++
		space := halfFull
		if slices.Contains(s.FullTargets, target.Target) {
			space.AvailableBytes = 0
		}
		return space
	}))
}

func (c clients) Tune(ctx context.Context, tuning lustre.Tuning) ([]lustre.Outcome, error) {
	effect := onInstance(tuning.Mount.Instance, func(_ *State, m *Mount) []lustre.Outcome { return tune(m.Tunables, tuning) })
	if tuning.Mount.Instance.ID == "" {
		effect = func(s *State) ([]lustre.Outcome, error) { return tune(s.Tunables, tuning), nil }
	}
	return call(ctx, c.process, CallTune, tuning.Mount.Path, effect)
}

// Unwritten is what [lustre.Clients.Unwritten] does.
func (c clients) Unwritten(ctx context.Context, handle lustre.Mount) (uint64, error) {
	return call(ctx, c.process, "unwritten", handle.Path, onInstance(handle.Instance, func(s *State, m *Mount) uint64 {
		return s.Unwritten[m.SuperblockID()].Bytes
	}))
}

// Flush is what [lustre.Clients.Flush] does.
func (c clients) Flush(ctx context.Context, handle lustre.Mount) error {
	return c.await(ctx, func(s *State) bool {
		left, _ := onInstance(handle.Instance, func(s *State, m *Mount) uint64 {
			s.writeBack(m, 0, time.Now())
			return s.Unwritten[m.SuperblockID()].Bytes
		})(s)
		return left == 0
	})
}

// ScanTasks finds a mount's holder waiting while any of the mount's targets is out of reach.
func (c clients) ScanTasks(ctx context.Context) (lustre.Scan, error) {
	return call(ctx, c.process, "scan-tasks", "", func(s *State) (scan lustre.Scan, _ error) {
		for _, path := range slices.Sorted(maps.Keys(s.Mounts)) {
			if m := s.Mounts[path]; s.Holders[path] != "" && !s.servesAll(m) {
				scan.Waiters = append(scan.Waiters, lustre.Waiter{Task: holder(s, path), Thread: 1000 + m.ID})
			}
		}
		return scan, nil
	})
}
