package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

type mounts struct{ *Node }

func (m mounts) Table() (mount.Table, error) {
	return ask(m.Node, func(s *State) (table mount.Table, _ error) {
		for path, mounted := range s.Mounts {
			table = append(table, mount.Entry{
				ID: mounted.ID, Device: "0:99", Root: "/", Path: path, Type: "lustre", Source: mounted.Source,
				Options: mounted.Options, ReadOnly: mounted.ReadOnly, Group: fmt.Sprint(mounted.ID),
			})
		}
		slices.SortFunc(table, func(a, b mount.Entry) int { return a.ID - b.ID })
		return table, nil
	})
}

func (m mounts) Locate(_ context.Context, root string) (mount.Place, error) {
	return ask(m.Node, func(s *State) (mount.Place, error) {
		place := mount.Place{Path: root}
		for link, target := range s.Symlinks {
			if mount.Within(root, link) {
				place.Path = target + strings.TrimPrefix(root, link)
			}
		}
		immutable, exists := s.Directories[place.Path]
		if place.Immutable = immutable && s.Mounts[place.Path] == nil; !exists {
			place.Missing = place.Path
		}
		return place, nil
	})
}

// changeBare changes a directory unless a mount hides it.
func (m mounts) changeBare(path string, change func(*State)) error {
	return m.try(func(s *State) error {
		if s.Mounts[path] != nil {
			return syscall.EBUSY
		}
		change(s)
		return nil
	})
}

func (m mounts) Guard(_ context.Context, path string) (bool, error) {
	return true, m.changeBare(path, func(s *State) { s.Directories[path] = true })
}

func (m mounts) Release(_ context.Context, found mount.Place) error {
	return m.changeBare(found.Path, func(s *State) {
		if s.Directories[found.Path] = found.Immutable; found.Missing != "" {
			delete(s.Directories, found.Path)
		}
	})
}

func (m mounts) Mount(ctx context.Context, request mount.Request) ([]string, error) {
	source, err := nid.ParseSource(request.Source)
	if err != nil {
		return nil, syscall.EINVAL
	}
	mgs := source.Servers[0][0]
	if err := cmp.Or(sleep(ctx, 50*time.Millisecond), m.await(ctx, func(s *State) bool { return s.reaches(mgs.Host) })); err != nil {
		return nil, err
	}
	return ask(m.Node, func(s *State) ([]string, error) {
		options, _ := mountopt.Parse(request.Data)
		_, exists := s.Directories[request.Path]
		switch {
		case !slices.Contains(s.Modules, "lustre"):
			return nil, syscall.ENODEV
		case !exists:
			return nil, syscall.ENOENT
		case s.Mounts[request.Path] != nil:
			return nil, syscall.EBUSY
		case len(options.Unknown()) > 0:
			return []string{"LustreError: Unknown option '" + options.Unknown()[0] + "', won't mount."}, syscall.EINVAL
		case slices.Contains(s.Absent, source.FSName):
			return []string{"LustreError: The configuration from log '" + source.FSName + "-client' failed"}, syscall.ENOENT
		case slices.Contains(s.Absent, source.FSName+"/"+source.Subdirectory):
			return []string{"LustreError: cannot mds_connect: rc = -2"}, syscall.ENOENT
		}
		s.Mount(request.Path, source, request.Flags&syscall.MS_RDONLY != 0, request.Data...)
		return nil, nil
	})
}

// Mount puts a mount in the table, as the agent or an administrator would.
func (s *State) Mount(path string, source nid.Source, readOnly bool, options ...string) {
	s.LastID++
	access := map[bool]string{false: "rw", true: "ro"}[readOnly]
	mounted := &Mount{ID: s.LastID, Source: source.String(), Options: append([]string{access}, options...), ReadOnly: readOnly, Tunables: map[string]string{}}
	add := func(kind snapshot.TargetKind, index int, server nid.NID) {
		imp := lustre.Import{Target: fmt.Sprintf("%s-%s%04x", source.FSName, kind, index), Kind: kind, Index: uint32(index), Server: server, State: lustre.Full}
		if kind == snapshot.MGS {
			imp.Target = "MGS"
		}
		if !s.reaches(server.Host) {
			imp.State = lustre.Disconnected
		}
		mounted.Imports = append(mounted.Imports, Import{Import: imp})
	}
	mgs := source.Servers[0][0]
	add(snapshot.MDT, 0, mgs)
	for index := range cmp.Or(s.OSTs, 2) {
		server := mgs
		if index == 1 {
			server.Host = cmp.Or(s.OSS, mgs.Host)
		}
		add(snapshot.OST, index, server)
	}
	add(snapshot.MGS, 0, mgs)
	if _, exists := s.Directories[path]; !exists {
		s.Directories[path] = false
	}
	s.Mounts[path] = mounted
}

func (m mounts) Unmount(_ context.Context, path string, force bool) error {
	return m.try(func(s *State) error {
		if s.Holders[path] != "" && !force {
			return syscall.EBUSY
		}
		delete(s.Mounts, path)
		delete(s.Holders, path)
		return nil
	})
}

func (m mounts) Holders(_ context.Context, path string) ([]snapshot.Task, error) {
	return ask(m.Node, func(s *State) ([]snapshot.Task, error) {
		if s.Holders[path] == "" || s.Mounts[path] == nil {
			return nil, nil
		}
		return []snapshot.Task{holder(s, path)}, nil
	})
}

func holder(s *State, path string) snapshot.Task {
	return snapshot.Task{PID: 1000 + s.Mounts[path].ID, Command: s.Holders[path]}
}
