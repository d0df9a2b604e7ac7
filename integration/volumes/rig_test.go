package volumes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/agent/controller/directories"
	"github.com/lustre-agent/lustre-agent/agent/controller/volumes"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

var (
	shared *cluster.Cluster
	// account is the controller's service account, with the rights that the chart gives it by default.
	account *rest.Config
)

func TestMain(m *testing.M) {
	isolate.ServeIfChild()
	ownmounts.Enter()
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	var err error
	shared, err = cluster.New(cluster.Options{ControllerManager: true, ControllerManagerFlags: []string{
		"--pvclaimbinder-sync-period=1s",
		"--controllers=persistentvolume-binder,pv-protection,pvc-protection,serviceaccount",
	}})
	if err = errors.Join(err, v1.AddToScheme(scheme.Scheme)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := 1
	if account, err = installAccount(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	shared.Close()
	os.Exit(code)
}

func installAccount() (*rest.Config, error) {
	root, err := cluster.RepositoryRoot()
	if err != nil {
		return nil, err
	}
	helm := exec.Command("helm", "template", filepath.Join(root, "daemonset"), "--kube-version=1.34.0", "--namespace=default",
		"--show-only=templates/controller-rbac.yaml", "--show-only=templates/volumes.yaml", "--show-only=templates/node-policy.yaml")
	helm.Stderr = os.Stderr
	manifest, err := helm.Output()
	if err != nil {
		return nil, fmt.Errorf("render the chart: %w", err)
	}
	if err := shared.Apply(string(manifest)); err != nil {
		return nil, err
	}
	return shared.ServiceAccount("default", "lustre-agent-controller", "")
}

type rig struct {
	*testing.T
	api client.WithWatch
}

func newRig(t *testing.T) rig {
	api, err := client.NewWithWatch(shared.Config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return rig{t, api}
}

// inParallel runs tests that share one controller.
func inParallel(t *testing.T, tests map[string]func(rig)) {
	newRig(t).startControllers(immortal)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t))
		})
	}
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) create(objects ...client.Object) {
	r.Helper()
	for _, object := range objects {
		// A pod is refused until its namespace has a service account.
		cluster.Eventually(r, func() error { return r.api.Create(r.Context(), object) })
	}
}

func (r rig) delete(object client.Object) {
	r.Helper()
	r.must(r.api.Delete(r.Context(), object, client.GracePeriodSeconds(0)))
}

func (r rig) read(object client.Object) error {
	return r.api.Get(r.Context(), client.ObjectKeyFromObject(object), object)
}

func (r rig) edit(object client.Object, change func()) {
	r.Helper()
	r.must(r.read(object))
	before := object.DeepCopyObject().(client.Object)
	change()
	r.must(r.api.Patch(r.Context(), object, client.MergeFrom(before)))
}

func (r rig) awaitGone(object client.Object) {
	r.Helper()
	cluster.Eventually(r, func() error {
		if err := r.read(object); !apierrors.IsNotFound(err) {
			return errors.Join(err, fmt.Errorf("%s is still there", object.GetName()))
		}
		return nil
	})
}

// await reads the object until holds is true.
func (r rig) await(object client.Object, what string, holds func() bool) {
	r.Helper()
	cluster.Eventually(r, func() error {
		// Decoding adds to a map, and removes nothing from it.
		object.SetAnnotations(nil)
		if err := r.read(object); err != nil || !holds() {
			return errors.Join(err, fmt.Errorf("want %s: %+v", what, object))
		}
		return nil
	})
}

// events returns a line for each event of the objects that have this name.
func (r rig) events(about string) string {
	r.Helper()
	var events corev1.EventList
	r.must(r.api.List(r.Context(), &events, client.MatchingFields{"involvedObject.name": about}))
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return strings.Join(lines, "\n")
}

func (r rig) awaitEvent(about, words string) {
	r.Helper()
	cluster.Eventually(r, func() error {
		if seen := r.events(about); !strings.Contains(seen, words) {
			return fmt.Errorf("no event of %s says %q: %q", about, words, seen)
		}
		return nil
	})
}

// awaitBound waits until the claim is bound and any further check of it passes.
func (r rig) awaitBound(namespace, name string, checks ...func(*corev1.PersistentVolumeClaim) bool) (claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) {
	r.Helper()
	cluster.Eventually(r, func() error {
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: meta(namespace, name)}
		if err := r.read(claim); err != nil {
			return err
		}
		good := claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil
		for _, check := range checks {
			good = good && check(claim)
		}
		if !good {
			return fmt.Errorf("the claim is not as wanted: %+v", claim)
		}
		pv = &corev1.PersistentVolume{ObjectMeta: meta("", claim.Spec.VolumeName)}
		return r.read(pv)
	})
	return claim, pv
}

func (r rig) volumesOf(fileSystem string) []corev1.PersistentVolume {
	r.Helper()
	var list corev1.PersistentVolumeList
	r.must(r.api.List(r.Context(), &list, client.MatchingLabels{volume.FileSystemLabel: fileSystem}))
	return list.Items
}

func meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func namespace(name string) *corev1.Namespace { return &corev1.Namespace{ObjectMeta: meta("", name)} }

func fileSystem(name string, namespaces map[string]v1.NamespaceAccess) *v1.LustreFileSystem {
	return &v1.LustreFileSystem{ObjectMeta: meta("", name), Spec: v1.FileSystemSpec{
		Source: "10.0.0.1@tcp:/testfs", MountRoot: "/mnt/lustre/" + name, Namespaces: namespaces,
	}}
}

// runPod stores a pod as a kubelet would have left it.
func (r rig) runPod(namespace, name, claim string, phase corev1.PodPhase) *corev1.Pod {
	r.Helper()
	pod := &corev1.Pod{ObjectMeta: meta(namespace, name), Spec: corev1.PodSpec{
		NodeName: "node", Containers: []corev1.Container{{Name: "job", Image: "job"}},
		Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}},
	}}
	r.create(pod)
	pod.Status.Phase = phase
	r.must(r.api.Status().Update(r.Context(), pod))
	return pod
}

// runController returns when ctx ends, or once the controller has been killed at the last of its writes.
func runController(ctx context.Context, writes int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config := rest.CopyConfig(account)
	config.Wrap(cluster.NewLifeline(writes, cancel).Wrap)
	mgr, err := controller.NewManager(config, controller.Options{Namespace: "default"})
	if err == nil {
		err = errors.Join(volumes.Setup(mgr), directories.Setup(ctx, mgr))
	}
	if err == nil {
		err = mgr.Start(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

const (
	immortal  = 1 << 30
	everyStep = 1
)

// startControllers runs one controller after another, each for that many writes.
func (r rig) startControllers(writes int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := runController(ctx, writes); err != nil {
				r.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(stop)
	return stop
}
