package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Times of a real client.
const (
	// idleAfter is how long an OST's import stays connected with nothing to do.
	idleAfter = 25 * time.Second
	// noticeAfter is how long an import stays FULL when its target does not answer.
	noticeAfter    = 35 * time.Second
	evictAfter     = 235 * time.Second
	connectTimeout = 5 * time.Second
	reconnectAfter = 20 * time.Second
)

const replaying lustre.ImportState = "REPLAY_WAIT"

// Import is a connection to one target.
type Import struct {
	lustre.Import
	// CutAt is when its target went out of reach, and BackAt when that came back.
	CutAt, BackAt time.Time
	// Home is the address of the target's usual server.
	Home string
	// UsedAt is when it last had a reply, and TriedAt when it last tried to connect.
	UsedAt, TriedAt time.Time
	// RequestLost means that a job's request was in a socket that was ended. Only a new connection sends it again.
	RequestLost bool `json:",omitempty"`
}

// Placement is where a target runs.
type Placement struct {
	// Server is an address. If it is empty, the target is on its usual server.
	Server    string
	Unmounted bool
	// Recovering lets only the clients that were connected come back, to replay their work.
	Recovering bool
}

// answers reports whether the target is on the server that the import uses, and can be reached there.
func (s *State) answers(imp Import) bool {
	place := s.Targets[imp.Target]
	return !place.Unmounted && cmp.Or(place.Server, imp.Home, imp.Server.Host) == imp.Server.Host && s.reaches(imp.Server.Host)
}

func (s *State) serves(imp Import) bool {
	return imp.State == lustre.Full && !imp.Deactivated && s.answers(imp) && s.Outages[imp.Server.Host] != Overloaded
}

// isBusy reports whether a process does I/O on a superblock.
func (s *State) isBusy(superblock int) bool {
	for path, holder := range s.Holders {
		if m := s.Mounts[path]; holder != "" && m != nil && m.SuperblockID() == superblock {
			return true
		}
	}
	return s.Unwritten[superblock].Bytes > 0
}

func (s *State) advanceImport(imp *Import, busy bool, now time.Time) {
	if busy || imp.UsedAt.IsZero() {
		imp.UsedAt = now
	}
	mayIdle := imp.Kind == snapshot.OST && !imp.Deactivated && now.Sub(imp.UsedAt) >= idleAfter
	switch {
	case imp.State == lustre.Idle && busy:
		s.try(imp, imp.Server, now)
	case imp.State == lustre.Idle:
	case imp.State == lustre.Full && mayIdle:
		// Lustre does not wait for the answer to its goodbye.
		s.Connects++
		imp.State = lustre.Idle
		imp.CutAt = time.Time{}
	case imp.State == lustre.Full || imp.State == replaying:
		s.advanceConnected(imp, now)
	case imp.State == lustre.Connecting && now.Sub(imp.TriedAt) >= connectTimeout:
		imp.State = lustre.Disconnected
	case imp.State == lustre.Connecting:
	case len(imp.Servers) > 1:
		if now.Sub(imp.TriedAt) >= reconnectAfter {
			s.try(imp, imp.nextServer(), now)
		}
	case !s.answers(*imp):
		imp.BackAt = time.Time{}
		imp.cut(now)
	case imp.BackAt.IsZero():
		imp.BackAt = now
	case now.Sub(imp.BackAt) >= reconnectAfter:
		s.try(imp, imp.Server, now)
	}
}

func (s *State) advanceConnected(imp *Import, now time.Time) {
	switch {
	case !s.answers(*imp):
		imp.cut(now)
		if now.Sub(imp.CutAt) >= noticeAfter {
			imp.State = lustre.Disconnected
		}
	case s.Targets[imp.Target].Recovering:
		imp.State = replaying
	default:
		imp.State = lustre.Full
		imp.CutAt = time.Time{}
	}
}

func (imp *Import) cut(now time.Time) {
	if imp.CutAt.IsZero() {
		imp.CutAt = now
	}
}

func (imp *Import) nextServer() nid.NID {
	if len(imp.Servers) == 0 {
		return imp.Server
	}
	return imp.Servers[(slices.Index(imp.Servers, imp.Server)+1)%len(imp.Servers)]
}

// try sends a request to connect.
func (s *State) try(imp *Import, server nid.NID, now time.Time) {
	s.Connects++
	wasConnected := !imp.CutAt.IsZero()
	imp.Server = server
	imp.TriedAt = now
	imp.RequestLost = false
	imp.BackAt = time.Time{}
	switch recovering := s.Targets[imp.Target].Recovering; {
	case !s.reaches(server.Host) && len(imp.Servers) > 1, s.Outages[server.Host] == Overloaded:
		imp.State = lustre.Connecting
	case !s.answers(*imp), recovering && !wasConnected:
		imp.State = lustre.Disconnected
	case recovering:
		imp.State = replaying
	default:
		if wasConnected && now.Sub(imp.CutAt) >= evictAfter {
			imp.Evictions = []int64{now.Unix()}
		}
		imp.State = lustre.Full
		imp.CutAt = time.Time{}
		imp.UsedAt = now
	}
}

// request sends one over a connected import, and reports whether the target has replied.
// A live server that does not have the target says so, which disconnects the import.
func (s *State) request(imp *Import, now time.Time) bool {
	if imp.State == lustre.Full && s.reaches(imp.Server.Host) && !s.answers(*imp) {
		imp.cut(now)
		imp.State = lustre.Disconnected
	}
	if s.serves(*imp) {
		imp.UsedAt = now
	}
	return s.serves(*imp)
}

// onImports returns a function that changes the named imports of an instance.
func onImports(handle lustre.Mount, targets []lustre.Import, use func(*State, *Import, lustre.Import)) func(*State) error {
	return func(s *State) error {
		_, err := onInstance(handle.Instance, func(s *State, m *Mount) bool {
			for _, target := range targets {
				if at := slices.IndexFunc(m.Imports, func(imp Import) bool { return imp.Target == target.Target }); at >= 0 {
					use(s, &m.Imports[at], target)
				}
			}
			return true
		})(s)
		return err
	}
}

func (c clients) Reconnect(ctx context.Context, handle lustre.Mount, targets []lustre.Import) error {
	return do(ctx, c.process, "reconnect", handle.Path, onImports(handle, targets, func(s *State, imp *Import, asked lustre.Import) {
		if imp.State == lustre.Disconnected {
			s.try(imp, cmp.Or(asked.Server, imp.Server), time.Now())
		}
	}))
}

// Wake is what [lustre.Clients.Wake] does.
func (c clients) Wake(ctx context.Context, handle lustre.Mount, targets []lustre.Import) error {
	return do(ctx, c.process, "wake", handle.Path, onImports(handle, targets, func(s *State, imp *Import, _ lustre.Import) {
		switch imp.State {
		case lustre.Idle:
			s.try(imp, imp.Server, time.Now())
		case lustre.Disconnected:
			s.try(imp, imp.nextServer(), time.Now())
		default:
		}
		if imp.State == lustre.Full {
			s.Connects++
			s.request(imp, time.Now())
		}
	}))
}

// PingTarget is what [lustre.Clients.PingTarget] does.
func (c clients) PingTarget(ctx context.Context, handle lustre.Mount, target lustre.Import) error {
	replied := false
	ping := onImports(handle, []lustre.Import{target}, func(s *State, imp *Import, _ lustre.Import) {
		s.Connects++
		replied = s.request(imp, time.Now())
	})
	if err := do(ctx, c.process, "ping-target", handle.Instance.ID+target.Target, ping); err != nil || replied {
		return err
	}
	return syscall.ENOTCONN
}

// Resend is what [lustre.Clients.Resend] does.
func (c clients) Resend(ctx context.Context, handle lustre.Mount, targets []lustre.Import) ([]string, error) {
	var resent []string
	resend := onImports(handle, targets, func(s *State, imp *Import, _ lustre.Import) {
		if imp.State == lustre.Full && imp.RequestLost && !s.Lockdown {
			s.try(imp, imp.Server, time.Now())
			resent = append(resent, imp.Target)
		}
	})
	if err := do(ctx, c.process, "resend", handle.Instance.ID, resend); err != nil {
		return nil, err
	}
	return resent, nil
}

// Pass has a connected or disconnected import try the named server. An idle one only notes it.
func (c clients) Pass(ctx context.Context, notices []lustre.Notice) error {
	return do(ctx, c.process, "pass-notices", "", func(s *State) error {
		for _, notice := range notices {
			pass := onImports(lustre.Mount{Instance: notice.Instance}, []lustre.Import{notice.Target}, func(s *State, imp *Import, _ lustre.Import) {
				switch imp.State {
				case lustre.Idle:
					imp.Server = notice.Server
				case lustre.Full, lustre.Disconnected:
					s.try(imp, notice.Server, time.Now())
				default:
				}
			})
			if err := pass(s); err != nil {
				return err
			}
		}
		return nil
	})
}

// Announce sends the agent the MGS's notice that a target has started where it now is.
func (n *Node) Announce(target string) error {
	notices := map[string]string{}
	var tell func(name, value string)
	err := n.Change(func(s *State) {
		tell = n.tell
		for _, m := range s.allMounts() {
			for _, imp := range m.Imports {
				if imp.Target != target {
					continue
				}
				device := map[snapshot.TargetKind]string{snapshot.MDT: "mdc", snapshot.OST: "osc"}[imp.Kind]
				server := nid.NID{Host: cmp.Or(s.Targets[target].Server, imp.Home), Net: imp.Server.Net}
				notices[fmt.Sprintf("%s.%s-%[1]s-%[3]s.import", device, target, m.instance().ID)] = "connection=" + server.String() + "::2"
			}
		}
	})
	for name, value := range notices {
		tell(name, value)
	}
	return err
}
