package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// slowClients lists superblocks late, and refuses the calls whose bit is set, as a child that is busy does.
type slowClients struct {
	node.Clients
	refused uint
	calls   *atomic.Uint32
}

func (c slowClients) Instances(ctx context.Context) ([]lustre.Instance, error) {
	call := c.calls.Add(1) - 1
	if time.Sleep(time.Second); c.refused>>call&1 == 1 {
		return nil, isolate.ErrBusy
	}
	return c.Clients.Instances(ctx)
}

// slowMounts keeps a mount in the table until LNet has been looked at.
type slowMounts struct{ node.Mounts }

func (m slowMounts) Unmount(ctx context.Context, path string, force bool) error {
	time.Sleep(500 * time.Millisecond)
	return m.Mounts.Unmount(ctx, path, force)
}

func TestTeardownEndsWhicheverLookFails(t *testing.T) {
	for refused := range uint(16) {
		t.Run(fmt.Sprintf("%04b", refused), func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.start(false)
				// A route is not removed from under a mount, so its removal needs a second look.
				routed := v1.LustreClientConfig{ObjectMeta: metav1.ObjectMeta{Name: "routed"}}
				routed.Spec.LNet.Routes = []v1.Route{{Network: "tcp5", Gateway: "192.0.2.9@tcp"}}
				r.agent.SetConfig(config.Set{FileSystems: []v1.LustreFileSystem{fileSystem("a", mgs)}, ClientConfigs: []v1.LustreClientConfig{routed}})
				r.await(5*time.Second, "the node is ready, with its route", func(n *snapshot.Node) bool { return n.Ready && len(n.LNet.Routes) == 1 })
				r.stop()
				host := r.sim.Host()
				host.Clients, host.Mounts = slowClients{host.Clients, refused, new(atomic.Uint32)}, slowMounts{host.Mounts}
				ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
				defer cancel()
				if err := node.New(node.Options{Host: host, Dirs: r.dirs}).Teardown(ctx); errors.Is(err, context.DeadlineExceeded) || err != nil && refused == 0 {
					r.t.Error(err)
				}
			})
		})
	}
}
