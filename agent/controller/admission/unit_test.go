package admission

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	applypatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

func optional[T any](t *rapid.T, label string, values ...T) *T {
	return rapid.Ptr(rapid.SampledFrom(values), true).Draw(t, label)
}

func drawContainer(t *rapid.T) corev1.Container {
	c := corev1.Container{
		Name:         rapid.StringMatching(`[a-z]{8}`).Draw(t, "name"),
		Env:          rapid.SampledFrom([][]corev1.EnvVar{nil, {{Name: "A"}}, {{Name: "SCRATCH", Value: "mine"}}}).Draw(t, "env"),
		VolumeMounts: rapid.SampledFrom([][]corev1.VolumeMount{nil, {{Name: "other", MountPath: "/other"}}}).Draw(t, "mounts"),
	}
	if rapid.Bool().Draw(t, "has a context") {
		c.SecurityContext = &corev1.SecurityContext{
			RunAsUser:    optional[int64](t, "uid", 5001, 1000650000),
			RunAsGroup:   optional[int64](t, "gid", 500, 600),
			Capabilities: optional(t, "capabilities", corev1.Capabilities{}, corev1.Capabilities{Drop: []corev1.Capability{"MKNOD"}}),
		}
	}
	return *c.DeepCopy()
}

// For any pod that states no foreign identity: the patch makes the pod that we think it does, that pod passes, and a second pass adds nothing.
func TestPatchIsExactCompleteAndIdempotent(t *testing.T) {
	id := identity{
		PodIdentity: v1.PodIdentity{UID: new(int64(5001)), GID: new(int64(500)), Groups: []int64{600, 601}},
		assignedUID: new(int64(1000650000)), assignedGroup: new(int64(1000650000)), strictGroups: true,
	}
	a := ask{legacy: true, mounts: [][]v1.Claim{
		{{FileSystem: "scratch", Name: "scratch-rwx", MountPath: "/scratch", Env: "SCRATCH"}},
		{{FileSystem: "a.b", Name: "data", MountPath: "/$(data)", Mode: corev1.ReadOnlyMany, Env: "DATA"}},
	}}
	rapid.Check(t, func(t *rapid.T) {
		check := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		mutate := func(pod *corev1.Pod) (p patch) {
			check(addMounts(&p, pod, a))
			id.applyToPod(&p, pod)
			for _, c := range containersOf(pod) {
				id.applyToContainer(&p, c)
			}
			return p
		}
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			InitContainers: rapid.SliceOfN(rapid.Custom(drawContainer), 0, 2).Draw(t, "init containers"),
			Containers:     rapid.SliceOfN(rapid.Custom(drawContainer), 1, 3).Draw(t, "containers"),
			Volumes:        rapid.SampledFrom([][]corev1.Volume{nil, {{Name: "lustre-scratch"}}}).Draw(t, "volumes"),
			SecurityContext: optional(t, "context", corev1.PodSecurityContext{},
				corev1.PodSecurityContext{FSGroup: new(int64(1000650000)), SupplementalGroups: []int64{601}}),
		}}
		pod.Annotations = rapid.SampledFrom([]map[string]string{nil, {"a": "b"}}).Draw(t, "annotations")
		pod = pod.DeepCopy()
		original, err := json.Marshal(pod)
		check(err)

		operations, err := json.Marshal(mutate(pod))
		check(err)
		decoded, err := applypatch.DecodePatch(operations)
		check(err)
		result, err := decoded.Apply(original)
		check(err)
		var patched corev1.Pod
		check(json.Unmarshal(result, &patched))
		if !equality.Semantic.DeepEqual(&patched, pod) {
			t.Fatalf("the patch %s gives\n%v; want\n%v", operations, &patched, pod)
		}
		if violations := id.violations(&patched, containersOf(&patched)); len(violations) > 0 {
			t.Fatalf("the patched pod is refused: %v", violations)
		}
		if got := patched.Spec.Containers[0].Env[0].Value; got != "/$$(data)" {
			t.Fatalf("DATA is %q; want the path with its '$' escaped", got)
		}
		if again := mutate(&patched); len(again) > 0 {
			t.Fatalf("a second pass adds %v", again)
		}
	})
}

// Validation must stand alone: another webhook may undo what ours set.
func TestUnpatchedPodIsRefused(t *testing.T) {
	id := identity{PodIdentity: v1.PodIdentity{UID: new(int64(1)), GID: new(int64(1))}}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a"}}}}
	want := []string{
		"container a has no runAsUser", "container a has no runAsGroup",
		"container a allows privilege escalation", "container a does not drop ALL capabilities",
	}
	if got := id.violations(pod, containersOf(pod)); !reflect.DeepEqual(got, want) {
		t.Errorf("violations = %q; want %q", got, want)
	}
}

func TestMountsThatCannotStandTogether(t *testing.T) {
	for name, second := range map[string]v1.Claim{
		"one inside the other": {FileSystem: "b", MountPath: "/work/b"},
		"one variable":         {FileSystem: "b", MountPath: "/b", Env: "WORK"},
	} {
		a := ask{mounts: [][]v1.Claim{{{FileSystem: "a", MountPath: "/work", Env: "WORK"}}, {second}}}
		if err := wantRefusal(a.settle("physics"), "a and b have"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSurveyNodes(t *testing.T) {
	const (
		current = "{metadata: {name: current}, status: {features: {supplementalGroupsPolicy: true}}}"
		old     = "{metadata: {name: old}, status: {nodeInfo: {operatingSystem: linux}, conditions: [{type: Ready, status: 'True'}]}}"
		joining = "{metadata: {name: joining}, status: {nodeInfo: {operatingSystem: linux}, conditions: [{type: Ready, status: 'False'}]}}"
		windows = "{metadata: {name: windows}, status: {nodeInfo: {operatingSystem: windows}, conditions: [{type: Ready, status: 'True'}]}}"
	)
	for _, tt := range []struct {
		nodes     []string
		supported bool
		lacking   string
	}{
		{},
		{nodes: []string{current, joining, windows}, supported: true},
		{nodes: []string{current, old}, supported: true, lacking: "old"},
	} {
		var nodes []corev1.Node
		must(t, yaml.Unmarshal([]byte("["+strings.Join(tt.nodes, ",")+"]"), &nodes))
		if supported, lacking := surveyNodes(nodes); supported != tt.supported || lacking != tt.lacking {
			t.Errorf("surveyNodes(%s) = %t, %q; want %t, %q", tt.nodes, supported, lacking, tt.supported, tt.lacking)
		}
	}
}

func TestReadKeyring(t *testing.T) {
	now := time.Now()
	ring, err := keyring(nil).renewed(dnsName, now)
	must(t, err)
	for _, tt := range []struct {
		name, dnsName string
		data          map[string][]byte
		age           time.Duration
		want          int
	}{
		{name: "as written", dnsName: dnsName, data: ring.secretData(), want: 1},
		{name: "expired", dnsName: dnsName, data: ring.secretData(), age: 2 * certificateLifetime},
		{name: "restored into another namespace", dnsName: "lustre-agent-webhook.other.svc", data: ring.secretData()},
		{name: "damaged", dnsName: dnsName, data: map[string][]byte{"0.pem": ring[0].pem[:100]}},
	} {
		if got, err := readKeyring(tt.data, tt.dnsName, now.Add(tt.age)); err != nil || len(got) != tt.want {
			t.Errorf("%s: %d certificates, %v; want %d", tt.name, len(got), err, tt.want)
		}
	}
	_, err = readKeyring(map[string][]byte{"version": []byte("2")}, dnsName, now)
	must(t, wantRefusal(err, "upgrade the controller"))
}

func TestChartIssuers(t *testing.T) {
	for flags, wants := range map[string][]string{
		"--set=admission.issuer=cert-manager": {
			`cert-manager.io/inject-ca-from: "lustre-agent/lustre-agent-webhook"`, dnsName, "secretName: lustre-agent-webhook-tls",
		},
		"--set=admission.issuer=openshift,platform=openshift,admission.siteUIDNamespaces={physics}": {
			"inject-cabundle", "serving-cert-secret-name: lustre-agent-webhook-tls", "kind: SecurityContextConstraints", "system:serviceaccounts:physics",
		},
	} {
		chart := render(t, flags)
		for _, want := range append(wants, "--admission-certificate-secret=lustre-agent-webhook-tls") {
			if !strings.Contains(chart, want) {
				t.Errorf("with %s the chart lacks %q", flags, want)
			}
		}
		if strings.Contains(chart, "mutatingwebhookconfigurations") {
			t.Errorf("with %s the controller may still change webhook configurations", flags)
		}
	}
}
