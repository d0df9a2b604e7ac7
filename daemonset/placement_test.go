package daemonset

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

// site is a control plane with a scheduler and the workload controllers. Its nodes have no kubelet.
type site struct {
	*cluster.Cluster
	client *kubernetes.Clientset
}

func startSite(t *testing.T) site {
	c := cluster.Start(t, cluster.Options{
		NoCRDs: true, Scheduler: true, ControllerManager: true,
		APIServerFlags:         []string{"--disable-admission-plugins=TaintNodesByCondition"},
		ControllerManagerFlags: []string{"--controllers=daemonset,deployment,replicaset,serviceaccount"},
	})
	return site{Cluster: c, client: kubernetes.NewForConfigOrDie(c.Config)}
}

func (s site) addNode(t *testing.T, name, labels string) {
	t.Helper()
	must(t, s.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Node
metadata:
  name: %[1]s
  labels: {kubernetes.io/os: linux, kubernetes.io/hostname: %[1]s, %[2]s}
status:
  allocatable: {cpu: "8", memory: 8Gi, pods: "10"}
`, name, labels)))
}

// install installs the chart, or upgrades it to exactly these flags.
func (s site) install(t *testing.T, flags string) {
	t.Helper()
	args := strings.Fields("upgrade --install --reset-values lustre-agent . --create-namespace --namespace=lustre-agent " + flags)
	if out, err := s.Command("helm", args...).CombinedOutput(); err != nil {
		t.Fatalf("helm %s: %v\n%s", args, err, out)
	}
}

// placedPods returns a component's pods that have a node. It ends the terminating ones, as a kubelet would.
func (s site) placedPods(t *testing.T, component string) (placed []corev1.Pod) {
	t.Helper()
	pods := s.client.CoreV1().Pods("lustre-agent")
	list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	must(t, err)
	for _, pod := range list.Items {
		switch {
		case pod.DeletionTimestamp != nil:
			_ = pods.Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0)) // The next call tries again.
		case pod.Spec.NodeName != "":
			placed = append(placed, pod)
		}
	}
	return placed
}

func nodesOf(pods []corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Spec.NodeName)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// awaitAgents waits until the DaemonSet, as it is now, wants just these nodes and has a pod on each.
func (s site) awaitAgents(t *testing.T, want string) {
	t.Helper()
	cluster.Eventually(t, func() error {
		set, err := s.client.AppsV1().DaemonSets("lustre-agent").Get(t.Context(), "lustre-agent", metav1.GetOptions{})
		must(t, err)
		got := nodesOf(s.placedPods(t, "node"))
		wanted := int(set.Status.DesiredNumberScheduled)
		if set.Status.ObservedGeneration != set.Generation || wanted != len(strings.Fields(want)) || got != want {
			return fmt.Errorf("%d agents are wanted, and they are on %q; want %q", wanted, got, want)
		}
		return nil
	})
}

func TestWhichOpenShiftNodesGetTheAgent(t *testing.T) {
	const (
		worker = `node-role.kubernetes.io/worker: ""`
		master = `node-role.kubernetes.io/master: "", role: master`
		// The controller's SCC needs a kind that only OpenShift has.
		openShift = "--set=platform=openshift,controller.enabled=false "
		terms     = "agent.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	)
	s := startSite(t)
	s.addNode(t, "worker", worker)
	s.addNode(t, "compact", worker+", "+master)
	s.addNode(t, "master", master)
	s.addNode(t, "reported", master+`, lustre-agent.io/ready: "false"`)

	for _, tt := range []struct{ name, flags, want string }{
		{"elsewhere, every node", "--set=controller.enabled=false", "compact master reported worker"},
		{"workers, and a node whose agent has reported", openShift, "compact reported worker"},
		{"the user's selector", openShift + "--set=agent.nodeSelector.role=master", "compact master reported"},
		{"no affinity", openShift + "--set=agent.affinity=null", "compact master reported worker"},
		{"the user's affinity", openShift + "--set-json=" + terms + `=[{"matchExpressions":[{"key":"role","operator":"Exists"}]}]`,
			"compact master reported"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s.install(t, tt.flags)
			s.awaitAgents(t, tt.want)
		})
	}
}

const podWithOurPorts = `
apiVersion: v1
kind: Pod
metadata: {name: on-%[1]s}
spec:
  nodeName: %[1]s
  priorityClassName: %[2]q
  containers:
    - name: job
      image: job
      ports: [{containerPort: 9988, hostPort: 9988}, {containerPort: 9443, hostPort: 9443}]
`

func TestOurPortsCostNoPodItsPlace(t *testing.T) {
	s := startSite(t)
	for node, priority := range map[string]string{"ordinary": "", "critical": "system-node-critical"} {
		s.addNode(t, node, "")
		must(t, s.Apply(fmt.Sprintf(podWithOurPorts, node, priority)))
	}
	s.install(t, "--set=controller.hostNetwork=true,controller.replicas=3")
	s.awaitAgents(t, "critical ordinary")

	// Two replicas on one node would want the same ports, so the third must wait.
	cluster.Eventually(t, func() error {
		waiting, err := s.Kubectl("get", "pods", "--namespace=lustre-agent", "--field-selector=spec.nodeName=",
			"--output=jsonpath={.items[*].status.conditions[*].reason}")
		must(t, err)
		if got := nodesOf(s.placedPods(t, "controller")); got != "critical ordinary" || waiting != "Unschedulable" {
			return fmt.Errorf("the controllers are on %q, and the rest are %q; want one on each node", got, waiting)
		}
		return nil
	})
	for _, name := range []string{"on-ordinary", "on-critical"} {
		pod, err := s.client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		if pod.DeletionTimestamp != nil {
			t.Errorf("pod %s was preempted: %v", name, pod.Status.Conditions)
		}
	}

	for component, want := range map[string]string{"node": "http:9988", "controller": "metrics:9990"} {
		pod := s.placedPods(t, component)[0]
		if got := namedPorts(pod.Spec); !pod.Spec.HostNetwork || !slices.Contains(got, want) {
			t.Errorf("%s has hostNetwork=%t and the ports %v; want the host's network, and %s for monitors",
				pod.Name, pod.Spec.HostNetwork, got, want)
		}
	}
}

// namedPorts returns the ports that Prometheus discovers in a pod, as NAME:NUMBER.
func namedPorts(pod corev1.PodSpec) (ports []string) {
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		for _, port := range container.Ports {
			ports = append(ports, fmt.Sprintf("%s:%d", port.Name, port.ContainerPort))
		}
	}
	return ports
}
