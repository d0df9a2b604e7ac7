package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/controller"
	fleetpart "github.com/lustre-agent/lustre-agent/agent/controller/fleet"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

// claimInterval stands for the 30 s of a real controller.
const claimInterval = 300 * time.Millisecond

// tenant has a token with one built-in role in one namespace. The test plays the kubelet and the binder for it.
type tenant struct {
	*testing.T
	namespace, kubeconfig string
}

var tenantCount atomic.Int64

// newTenant makes a namespace of its own each time, since nothing here finishes deleting one.
func newTenant(t *testing.T, role string) tenant {
	name := fmt.Sprint("team-", tenantCount.Add(1))
	check(t, control.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: member}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %[1]s, name: member},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}, subjects: [{kind: ServiceAccount, name: member}]}`, name, role)))
	token, err := control.ServiceAccount(name, "member", "")
	check(t, err)
	me := tenant{t, name, cluster.WriteKubeconfig(t, token)}
	cluster.Eventually(t, func() error {
		_, err := me.kubectl("get", "pvc")
		return err
	})
	if _, err := me.kubectl("get", "nodes"); err == nil {
		t.Fatal("the tenant may list nodes")
	}
	t.Cleanup(func() {
		check(t, admin.DeleteAllOf(context.Background(), &corev1.Pod{}, client.InNamespace(name), client.GracePeriodSeconds(0)))
	})
	return me
}

func (me tenant) kubectl(args ...string) (string, error) {
	return control.Kubectl(append([]string{"--kubeconfig", me.kubeconfig, "--namespace", me.namespace}, args...)...)
}

// claim binds a claim to a hand-written volume. Nothing on the claim tells that it is ours.
func (me tenant) claim(name string, v volume.Volume) *corev1.PersistentVolumeClaim {
	if v.Namespace == "" {
		v.Namespace = me.namespace
	}
	v.Grant = volume.GrantVolume
	pv := v.PersistentVolume(me.namespace+"-"+name, name, v1.SchedulingLabel)
	pv.Labels, pv.Spec.ClaimRef.Namespace = nil, me.namespace
	create(me, pv)
	claim := create(me, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: me.namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, AccessModes: pv.Spec.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	})
	patchStatus(me, claim, `{"status":{"phase":"Bound"}}`)
	return claim
}

var onScratch = volume.Volume{FileSystem: "scratch"}

// pod makes one that has the claim "data", and gives it a status.
func (me tenant) pod(name, node, status string, changes ...func(*corev1.Pod)) *corev1.Pod {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: me.namespace, Name: name},
		Spec: corev1.PodSpec{
			NodeName: node, Containers: []corev1.Container{{Name: "job", Image: "job"}}, Volumes: []corev1.Volume{{Name: "data", VolumeSource: source}},
		},
	}
	for _, change := range changes {
		change(pod)
	}
	check(me, admin.Create(me.Context(), pod))
	patchStatus(me, pod, status)
	return pod
}

const (
	waitingForVolumes = `{"status":{"conditions":[{"type":"PodReadyToStartContainers","status":"False"}]}}`
	turnedDown        = `{"status":{"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable",
		"message":"0/3 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity"}]}}`
)

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

func runningFor(d time.Duration) string {
	return fmt.Sprintf(`{"status":{"phase":"Running","conditions":[{"type":"PodReadyToStartContainers","status":"True"}],
		"containerStatuses":[{"name":"job","state":{"running":{"startedAt":%q}}}]}}`, ago(d))
}

func failedBefore(d time.Duration) string {
	return fmt.Sprintf(`{"status":{"phase":"Failed","conditions":[{"type":"PodReadyToStartContainers","status":"False"}],
		"containerStatuses":[{"name":"job","state":{"running":null,"terminated":{"exitCode":1,"startedAt":%q,"finishedAt":%q}}}]}}`, ago(d+time.Hour), ago(d))
}

// awaitDescription repeats the real 'kubectl describe' until it has all the words.
func (me tenant) awaitDescription(object string, words ...string) (text string) {
	me.Helper()
	cluster.Eventually(me, func() (err error) {
		text, err = me.kubectl("describe", object)
		// kubectl pads its columns.
		return errors.Join(err, expect(holdsAll(strings.Join(strings.Fields(text), " "), words), "want %q in:\n%s", words, text))
	})
	return text
}

// awaitPlugin repeats a command of the plugin until it has the outcome and all the words.
func (me tenant) awaitPlugin(command string, wantErr error, words ...string) string {
	me.Helper()
	var out bytes.Buffer
	cluster.Eventually(me, func() error {
		out.Reset()
		err := runFleet(me.Context(), &out, append(strings.Fields(command), "--kubeconfig", me.kubeconfig, "--namespace", me.namespace)...)
		return expect(errors.Is(err, wantErr) && holdsAll(out.String(), words), "%q = %v, with\n%s\nwant %v, with %q", command, err, &out, wantErr, words)
	})
	return out.String()
}

// expectEvents checks how many events of each reason the whole namespace has, once no more come.
func (me tenant) expectEvents(want map[string]int) {
	me.Helper()
	matches := func() error {
		var events corev1.EventList
		check(me, admin.List(me.Context(), &events, client.InNamespace(me.namespace)))
		got := map[string]int{}
		for _, event := range events.Items {
			got[event.Reason] += int(event.Count)
		}
		return expect(maps.Equal(got, want), "the namespace has the events %v; want %v", got, want)
	}
	cluster.Eventually(me, matches)
	time.Sleep(3 * claimInterval)
	check(me, matches())
}

// expireEvents does what the API server does after an hour.
func (me tenant) expireEvents() {
	check(me, admin.DeleteAllOf(me.Context(), &corev1.Event{}, client.InNamespace(me.namespace)))
}

// claimPart is the controller's part for claims, under the chart's account. It counts its requests.
type claimPart struct {
	account                            *rest.Config
	claimWrites, eventWrites, podLists atomic.Int64
	// refusesEvents stands for a leader that dies between a claim's write and its event.
	refusesEvents atomic.Bool
	stop          func()
}

func startClaimPart(t testing.TB, interval time.Duration) *claimPart {
	part := &claimPart{account: chartAccount(t)}
	part.account.QPS = -1
	part.account.Wrap(func(next http.RoundTripper) http.RoundTripper { return claimTraffic{part, next} })
	part.start(t, interval)
	return part
}

func (p *claimPart) start(t testing.TB, interval time.Duration) {
	mgr, err := controller.NewManager(p.account, controller.Options{Namespace: namespace})
	check(t, err)
	check(t, fleetpart.SetupClaims(mgr, fleetpart.Options{Namespace: namespace, StatusInterval: interval}))
	p.stop = background(t, func(ctx context.Context) {
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	})
}

type claimTraffic struct {
	part *claimPart
	next http.RoundTripper
}

func (c claimTraffic) RoundTrip(request *http.Request) (*http.Response, error) {
	switch path := request.URL.Path; {
	case strings.Contains(path, "/events") && c.part.refusesEvents.Load():
		return nil, errors.New("the connection is cut")
	case strings.Contains(path, "/events"):
		c.part.eventWrites.Add(1)
	case strings.HasSuffix(path, "/status"):
		c.part.claimWrites.Add(1)
	case strings.HasSuffix(path, "/pods"):
		c.part.podLists.Add(1)
	}
	return c.next.RoundTrip(request)
}

func publishAll(agents []*scriptedAgent, state *snapshot.Node) {
	for _, agent := range agents {
		agent.publish(state)
	}
}

// after adds an event of this moment to a state's first file system.
func after(reason snapshot.Reason, state *snapshot.Node) *snapshot.Node {
	state.Events = []snapshot.Event{{Seq: 1, Time: time.Now(), Warning: true, Reason: reason, FileSystem: state.FileSystems[0].Name}}
	return state
}
