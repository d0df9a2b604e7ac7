package fsx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/agent/controller/fleet"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

const (
	ownNamespace = "lustre-agent"
	testCluster  = "test-cluster"
	testPoll     = 20 * time.Millisecond
)

// controlPlane is shared, and started by the first test that needs it.
var controlPlane struct {
	once    sync.Once
	err     error
	cluster *cluster.Cluster
	admin   client.Client
	// asController has the chart's RBAC rules and no more.
	asController *rest.Config
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	code := m.Run()
	if controlPlane.cluster != nil {
		controlPlane.cluster.Close()
	}
	os.Exit(code)
}

func startControlPlane() error {
	c, err := cluster.New(cluster.Options{ControllerManager: true, ControllerManagerFlags: []string{
		"--controllers=serviceaccount-controller,persistentvolume-binder-controller,persistentvolumeclaim-protection-controller,persistentvolume-protection-controller",
		"--pvclaimbinder-sync-period=1s", "--kube-api-qps=500", "--kube-api-burst=500",
	}})
	if err != nil {
		return err
	}
	controlPlane.cluster = c
	root, err := cluster.RepositoryRoot()
	if err != nil {
		return err
	}
	rules, err := c.Command("helm", "template", "lustre-agent", filepath.Join(root, "daemonset"), "--namespace", ownNamespace,
		"--set", "fsx.enabled=true", "--show-only", "templates/controller-rbac.yaml", "--show-only", "templates/fsx.yaml").Output()
	if err != nil {
		return fmt.Errorf("helm template: %w", err)
	}
	if err := c.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: " + ownNamespace + "}\n" + string(rules)); err != nil {
		return err
	}
	if controlPlane.asController, err = c.ServiceAccount(ownNamespace, "lustre-agent-controller", ""); err != nil {
		return err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1.AddToScheme(kinds)); err != nil {
		return err
	}
	controlPlane.admin, err = client.New(c.Config, client.Options{Scheme: kinds})
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is an empty cluster and an empty AWS account. Tests that have one cannot run in parallel.
type world struct {
	client.Client
	t   *testing.T
	api *fsxserver.Server
	// between runs before each look of eventually.
	between func()
	// withFleet makes each controller also keep the status and the finalizer of resources.
	withFleet bool
}

func newWorld(t *testing.T) *world {
	controlPlane.once.Do(func() { controlPlane.err = startControlPlane() })
	check(t, controlPlane.err)
	w := &world{Client: controlPlane.admin, t: t, api: localAPI(t), between: func() {}}
	t.Cleanup(w.empty)
	return w
}

func (w *world) empty() {
	ctx := context.Background()
	w.between = func() {}
	w.eventually("the cluster is empty", func() bool {
		empty := true
		for _, list := range []client.ObjectList{
			&corev1.PersistentVolumeClaimList{}, &corev1.PersistentVolumeList{}, &v1.LustreFileSystemList{}, &v1.NFSFileSystemList{},
			&storagev1.StorageClassList{}, &corev1.NodeList{}, &corev1.ConfigMapList{},
		} {
			check(w.t, w.List(ctx, list))
			check(w.t, meta.EachListItem(list, func(item runtime.Object) error {
				object := item.(client.Object)
				if object.GetNamespace() == metav1.NamespaceSystem {
					return nil
				}
				empty = false
				return errors.Join(client.IgnoreNotFound(w.Delete(ctx, object)), client.IgnoreNotFound(w.Patch(ctx, object, mergePatch(`{"metadata":{"finalizers":null}}`))))
			}))
		}
		return empty
	})
	for _, namespace := range []string{metav1.NamespaceDefault, ownNamespace} {
		check(w.t, w.DeleteAllOf(ctx, &corev1.Event{}, client.InNamespace(namespace)))
	}
}

func mergePatch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

// process is a controller that can die: from then on none of its requests leaves it.
type process struct {
	dead atomic.Bool
	// writesLeft is how many changes, to the cluster or to AWS, it lives to make. It never hears the reply to the last.
	writesLeft atomic.Int64
	stop       func()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
func (f roundTripper) Do(r *http.Request) (*http.Response, error)        { return f(r) }

func (p *process) mortal(next func(*http.Request) (*http.Response, error)) roundTripper {
	return func(r *http.Request) (*http.Response, error) {
		if p.dead.Load() {
			return nil, context.Canceled
		}
		response, err := next(r)
		target := r.Header.Get("X-Amz-Target")
		writesAWS := target != "" && !strings.Contains(target, ".Describe")
		writesCluster := r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/api") && !strings.Contains(r.URL.Path, "/events")
		if err == nil && (writesAWS || writesCluster) && p.writesLeft.Add(-1) == 0 {
			p.dead.Store(true)
			return nil, errors.Join(context.Canceled, response.Body.Close())
		}
		return response, err
	}
}

// start runs a controller. With writes above zero it dies after so many.
func (w *world) start(writes int64, adjust ...func(*Options)) *process {
	p := &process{}
	p.writesLeft.Store(writes)
	restConfig := rest.CopyConfig(controlPlane.asController)
	restConfig.QPS = -1
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return p.mortal(next.RoundTrip) })
	config := quickAWSConfig(w.t)
	config.HTTPClient = p.mortal(config.HTTPClient.Do)
	options := Options{AWS: &config, Namespace: ownNamespace, ClusterID: testCluster, PollInterval: testPoll}
	for _, change := range adjust {
		change(&options)
	}

	mgr, err := controller.NewManager(restConfig, controller.Options{Namespace: ownNamespace})
	check(w.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	check(w.t, Setup(ctx, mgr, options))
	if w.withFleet {
		options := fleet.DefaultOptions(ownNamespace)
		options.StatusInterval = 30 * testPoll
		check(w.t, fleet.Setup(ctx, mgr, options))
	}
	var running sync.WaitGroup
	running.Go(func() { _ = mgr.Start(ctx) })
	p.stop = func() {
		p.dead.Store(true)
		cancel()
		running.Wait()
	}
	w.t.Cleanup(p.stop)
	return p
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(12 * time.Second); ; time.Sleep(testPoll) {
		if w.between(); holds() {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("never saw that %s; events:\n%s\nin FSx: %+v", what, w.events(), w.api.FileSystems())
		}
	}
}

func (w *world) events() string {
	var events corev1.EventList
	check(w.t, w.List(context.Background(), &events))
	var text strings.Builder
	for _, e := range events.Items {
		// Kubernetes's own controller may see a new claim before its class, and then warns once that there is none.
		if e.Source.Component == "persistentvolume-controller" && strings.HasPrefix(e.Message, "storageclass.storage.k8s.io ") {
			continue
		}
		fmt.Fprintf(&text, "%s %s %s: %s\n", e.InvolvedObject.Kind, e.Type, e.Reason, e.Message)
	}
	return text.String()
}

// awaitEvent waits for an event whose line, "KIND TYPE REASON: MESSAGE", holds each of parts.
func (w *world) awaitEvent(parts ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("an event says %q", parts), func() bool {
	lines:
		for line := range strings.Lines(w.events()) {
			for _, part := range parts {
				if !strings.Contains(line, part) {
					continue lines
				}
			}
			return true
		}
		return false
	})
}

func (w *world) addClass(parameters string, adjust ...func(*storagev1.StorageClass)) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "fsx"}, Provisioner: "lustre-agent.io",
		Parameters: classParameters(parameters), AllowVolumeExpansion: new(true),
	}
	for _, change := range adjust {
		change(class)
	}
	check(w.t, client.IgnoreNotFound(w.Delete(w.t.Context(), class)))
	check(w.t, w.Create(w.t.Context(), class))
	return class
}

func (w *world) addClaim(adjust ...func(*corev1.PersistentVolumeClaim)) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "data-", Namespace: metav1.NamespaceDefault},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("fsx"),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1000Gi")}},
		},
	}
	for _, change := range adjust {
		change(claim)
	}
	check(w.t, w.Create(w.t.Context(), claim))
	return claim
}

// refresh reads object anew, and reports whether it exists.
func (w *world) refresh(object client.Object) bool {
	w.t.Helper()
	err := w.Get(w.t.Context(), client.ObjectKeyFromObject(object), object)
	check(w.t, client.IgnoreNotFound(err))
	return err == nil
}

func (w *world) isBound(claim *corev1.PersistentVolumeClaim) bool {
	return w.refresh(claim) && claim.Status.Phase == corev1.ClaimBound
}

func (w *world) awaitBound(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	w.t.Helper()
	w.eventually("the claim is bound and its order gone", func() bool {
		return w.isBound(claim) && w.count(&corev1.ConfigMapList{}, client.InNamespace(ownNamespace)) == 0
	})
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	w.refresh(pv)
	return pv
}

func (w *world) count(list client.ObjectList, options ...client.ListOption) int {
	check(w.t, w.List(w.t.Context(), list, options...))
	return meta.LenList(list)
}

func (w *world) awaitNothingLeft() {
	w.t.Helper()
	w.eventually("no order, resource, volume or file system is left", func() bool {
		return w.count(&corev1.ConfigMapList{}, client.InNamespace(ownNamespace))+w.count(&v1.LustreFileSystemList{})+
			w.count(&corev1.PersistentVolumeList{})+len(w.api.FileSystems()) == 0
	})
}

func (w *world) remove(object client.Object) {
	w.t.Helper()
	check(w.t, w.Delete(w.t.Context(), object))
}

func (w *world) patch(object client.Object, format string, args ...any) {
	w.t.Helper()
	check(w.t, w.Patch(w.t.Context(), object, mergePatch(fmt.Sprintf(format, args...))))
}

func (w *world) resize(claim *corev1.PersistentVolumeClaim, size string) {
	w.t.Helper()
	w.patch(claim, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, size)
}

func (w *world) awaitCapacity(claim *corev1.PersistentVolumeClaim, want string) {
	w.t.Helper()
	w.eventually("the claim has "+want, func() bool {
		fresh := &corev1.PersistentVolumeClaim{ObjectMeta: claim.ObjectMeta}
		return w.refresh(fresh) && fresh.Status.Capacity.Storage().String() == want && len(fresh.Status.Conditions) == 0
	})
}

// letItThink returns once the controller has asked FSx several more times.
func (w *world) letItThink() {
	w.t.Helper()
	calls := w.api.Calls("DescribeFileSystems")
	w.eventually("the controller looks again", func() bool { return w.api.Calls("DescribeFileSystems") > calls+6 })
}

func (w *world) misbehave(faults fsxserver.Faults) {
	w.api.Misbehave(func(f *fsxserver.Faults) { *f = faults })
}

func (w *world) wantCalls(operation string, want int) {
	w.t.Helper()
	if got := w.api.Calls(operation); got != want {
		w.t.Errorf("%d calls of %q; want %d", got, operation, want)
	}
}

func (w *world) wantCreated(want int) {
	w.t.Helper()
	if got := w.api.Created(); got != want {
		w.t.Errorf("%d file systems were created; want %d", got, want)
	}
}

func (w *world) wantNoFileSystem() {
	w.t.Helper()
	if w.api.Created() != 0 {
		w.t.Fatalf("a file system was created; events:\n%s", w.events())
	}
}
