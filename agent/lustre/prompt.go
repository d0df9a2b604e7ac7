package lustre

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

var (
	wakeCall = isolate.Register("wake", func(r targetsRequest) (none, error) {
		return none{}, hostTree().wake(r.Mount, r.Targets)
	})
	pingCall = isolate.Register("ping-target", func(r targetRequest) (none, error) {
		return none{}, hostTree().ping(r.Mount, r.Target)
	}).ReadOnly()
	resendCall = isolate.Register("resend", func(r targetsRequest) ([]string, error) {
		return hostTree().resend(r.Mount, r.Targets)
	})
)

// Wake has the imports of some OSTs do now what Lustre would do later: an idle one connects, a disconnected one tries
// its next server, and a connected one pings. It cuts no connection, and waits for no server.
func (c Clients) Wake(ctx context.Context, m Mount, targets []Import) error {
	_, err := wakeCall.Do(ctx, c.Pool, m.Instance.name(), targetsRequest{m, targets})
	return err
}

// PingTarget sends one request to the target itself, and waits for the reply. It does not make the mount busy.
func (c Clients) PingTarget(ctx context.Context, m Mount, target Import) error {
	_, err := pingCall.Do(ctx, c.Pool, m.Instance.name()+" "+target.Target, targetRequest{m, target})
	return err
}

// Resend has connected imports send their unanswered requests again, by connecting anew as they would after a timeout.
// It leaves alone those that have none, and returns the names of the others. It waits for no server.
func (c Clients) Resend(ctx context.Context, m Mount, targets []Import) ([]string, error) {
	return resendCall.Do(ctx, c.Pool, m.Instance.name(), targetsRequest{m, targets})
}

func (t tree) wake(m Mount, targets []Import) error {
	var errs []error
	for _, target := range targets {
		errs = append(errs, t.writeFile(m.dir(target)+"idle_connect", "1"))
	}
	return errors.Join(errs...)
}

func (t tree) ping(m Mount, target Import) error {
	_, err := t.readFile(m.dir(target) + "ping")
	return err
}

// connect has an import make a new connection to a server. It drops any that the import has.
func (t tree) connect(m Mount, target Import, server nid.NID) error {
	return t.writeFile(m.dir(target)+"import", "connection="+server.String())
}

// reconnect has each target try the server that it is given or, with none, the one that it tried last.
func (t tree) reconnect(m Mount, targets []Import) error {
	var errs []error
	for _, target := range targets {
		now, err := t.readImport(m, target)
		if err != nil || now.Deactivated || now.Server == (nid.NID{}) {
			continue
		}
		server := cmp.Or(target.Server, now.Server)
		if server == now.Server {
			server = cmp.Or(t.label(m, target), server)
		}
		// The write would disconnect a working import, so look again just before it.
		history, _ := t.readFile(m.dir(target) + "state")
		if state, _ := parseState(history); state != Disconnected {
			continue
		}
		err = t.connect(m, target, server)
		if errors.Is(err, os.ErrPermission) && target.Kind == snapshot.OST {
			// Lockdown closes the import file of 2.17.
			err = t.wake(m, []Import{target})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (t tree) resend(m Mount, targets []Import) (resent []string, err error) {
	var errs []error
	for _, target := range targets {
		text, _ := t.readFile(m.dir(target) + "import")
		details := parseImport(text)
		if details.state != Full || parseRequests(target.Kind, "", text).InFlight <= 0 {
			continue
		}
		server := cmp.Or(t.label(m, target), details.current)
		if err := t.connect(m, target, server); err != nil {
			errs = append(errs, err)
			continue
		}
		resent = append(resent, target.Target)
	}
	return resent, errors.Join(errs...)
}
