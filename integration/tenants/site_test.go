//go:build kernel

package tenants

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/agent/controller/admission"
	"github.com/lustre-agent/lustre-agent/agent/controller/directories"
	"github.com/lustre-agent/lustre-agent/agent/controller/fsx"
	"github.com/lustre-agent/lustre-agent/agent/controller/volumes"
	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

const (
	// clusterID is the same in both clusters, as it is in one that was restored with the other's values.
	clusterID = "production"
	nodeName  = "node"
	// longestLife is the most writes that a controller lives to make.
	longestLife = 25
)

// uids are the tenants' namespaces, and the UID that is enforced in each.
var uids = map[string]int64{"red": 5001, "blue": 5002}

const tenantManifest = `
apiVersion: v1
kind: Namespace
metadata:
  name: %[1]s
  labels: {lustre-agent.io/inject: "true"}
  annotations: {lustre-agent.io/uid: "%[2]d"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`

const nodeManifest = `
apiVersion: v1
kind: Node
metadata:
  name: node
  labels: {fs.lustre-agent.io/scratch: ready}
---
apiVersion: v1
kind: Pod
metadata: {name: agent, namespace: lustre-agent}
spec:
  nodeName: node
  serviceAccountName: lustre-agent
  containers: [{name: agent, image: agent}]
`

// site is a cluster with the chart's RBAC, node policy and webhooks, one node, and controllers that keep being killed.
type site struct {
	*cluster.Cluster
	name    string
	storage *storage
	admin   client.Client
	// tenants have the edit role in the namespace of their name, and nothing else.
	tenants map[string]client.Client
	kills   atomic.Int64
}

func startSite(t *testing.T, name string, storage *storage, seed uint64) *site {
	s := &site{name: name, storage: storage, tenants: map[string]client.Client{}}
	s.Cluster = cluster.Start(t, cluster.Options{
		APIServerFlags:    []string{"--allow-privileged", "--enable-aggregator-routing=false"},
		ControllerManager: true,
		ControllerManagerFlags: []string{
			"--controllers=persistentvolume-binder,pv-protection,pvc-protection,ephemeral-volume,serviceaccount,clusterrole-aggregation",
			"--pvclaimbinder-sync-period=1s", "--kube-api-qps=500", "--kube-api-burst=500",
		},
	})
	webhooks, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, s.ApplyChart(webhooks.Addr(), "--set=fsx.enabled=true"))
	must(t, s.Apply(nodeManifest))
	s.admin = connect(t, s.Config)
	for namespace, uid := range uids {
		must(t, s.Apply(fmt.Sprintf(tenantManifest, namespace, uid)))
		user, err := s.User(namespace)
		must(t, err)
		s.tenants[namespace] = connect(t, user)
	}
	account, err := s.ServiceAccount(cluster.ChartNamespace, "lustre-agent-controller", "")
	must(t, err)
	account.QPS = -1

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	inBackground := func(run func(context.Context) error) {
		running.Go(func() {
			if err := run(t.Context()); err != nil && t.Context().Err() == nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	inBackground(func(ctx context.Context) error { return runAdmission(ctx, account, webhooks) })
	inBackground(func(ctx context.Context) error { return s.runLeaders(ctx, account, seed) })
	inBackground(s.runAgent)

	for namespace, tenant := range s.tenants {
		cluster.Eventually(t, func() error { return tenant.Create(t.Context(), newPod(namespace, "probe"), client.DryRunAll) })
	}
	return s
}

func connect(t *testing.T, config *rest.Config) client.Client {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	c, err := client.New(config, client.Options{})
	must(t, err)
	return c
}

// runAdmission is the replica that never leads, and so lives on.
func runAdmission(ctx context.Context, account *rest.Config, listener net.Listener) error {
	mgr, err := controller.NewManager(account, controller.Options{Namespace: cluster.ChartNamespace})
	if err != nil {
		return err
	}
	options := admission.Options{Listener: listener, Namespace: cluster.ChartNamespace, StrictGroups: admission.StrictGroupsAuto}
	if err := admission.Setup(ctx, mgr, options); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// runLeaders runs one controller after another, until ctx ends.
func (s *site) runLeaders(ctx context.Context, account *rest.Config, seed uint64) error {
	lives := rand.New(rand.NewPCG(seed, 1))
	for ctx.Err() == nil {
		if err := runLeader(ctx, account, 1+lives.IntN(longestLife)); err != nil {
			return err
		}
		s.kills.Add(1)
	}
	return nil
}

func runLeader(ctx context.Context, account *rest.Config, writes int) error {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	lifeline := cluster.NewLifeline(writes, kill)
	config := rest.CopyConfig(account)
	config.Wrap(lifeline.Wrap)
	aws, err := fsx.LoadAWSConfig(ctx, "")
	if err != nil {
		return err
	}
	aws.HTTPClient = &http.Client{Transport: lifeline.Wrap(http.DefaultTransport)}
	mgr, err := controller.NewManager(config, controller.Options{Namespace: cluster.ChartNamespace})
	if err != nil {
		return err
	}
	options := fsx.Options{AWS: &aws, Namespace: cluster.ChartNamespace, ClusterID: clusterID, PollInterval: 100 * time.Millisecond}
	if err := errors.Join(volumes.Setup(mgr), directories.Setup(ctx, mgr), fsx.Setup(ctx, mgr, options)); err != nil {
		return err
	}
	if err := mgr.Start(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// runAgent does the node's work on directories, under a token that is bound to its pod.
func (s *site) runAgent(ctx context.Context) error {
	token, err := s.ServiceAccount(cluster.ChartNamespace, "lustre-agent", "agent")
	if err != nil {
		return err
	}
	token.QPS = -1
	api, err := client.New(token, client.Options{})
	if err != nil {
		return err
	}
	borrow := func(ctx context.Context, name, _ string) (beneath.Mount, func(), error) {
		var resource v1.LustreFileSystem
		err := s.admin.Get(ctx, client.ObjectKey{Name: name}, &resource)
		return beneath.Mount{Path: s.storage.mounts[resource.Spec.Source], Type: "tmpfs"}, func() {}, err
	}
	annotate := func(ctx context.Context, changes map[string]*string) error {
		annotations, err := json.Marshal(changes)
		if err != nil {
			return err
		}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, annotations))
		return api.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}, patch)
	}
	pool := isolate.NewPool(isolate.Options{})
	defer pool.Close()
	runner := errand.NewRunner(pool, borrow, annotate, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { runner.Run(ctx) })
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		var node corev1.Node
		if api.Get(ctx, client.ObjectKey{Name: nodeName}, &node) == nil {
			runner.Observe(node.Annotations)
		}
	}
	return nil
}
