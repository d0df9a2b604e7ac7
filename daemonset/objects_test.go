package daemonset

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// rendered holds the chart's objects by KIND/NAME.
type rendered map[string]json.RawMessage

func render(t *testing.T, flags string) rendered {
	t.Helper()
	out, err := exec.Command("helm", strings.Fields("template . --include-crds --kube-version=1.34.0 "+flags)...).CombinedOutput()
	if err != nil {
		t.Fatalf("helm template %s: %v\n%s", flags, err, out)
	}
	objects := rendered{}
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(out))
	for {
		var object json.RawMessage
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		if len(object) == 0 {
			continue
		}
		var identity metav1.PartialObjectMetadata
		must(t, json.Unmarshal(object, &identity))
		objects[identity.Kind+"/"+identity.Name] = object
	}
}

func objectAs[T any](t *testing.T, objects rendered, key string) (object T) {
	t.Helper()
	if objects[key] == nil {
		t.Fatalf("the chart has no %s", key)
	}
	must(t, json.Unmarshal(objects[key], &object))
	return object
}

// podOf returns the pod template of a DaemonSet or a Deployment.
func podOf(t *testing.T, objects rendered, key string) corev1.PodTemplateSpec {
	t.Helper()
	return objectAs[appsv1.Deployment](t, objects, key).Spec.Template
}

const (
	agentSet             = "DaemonSet/lustre-agent"
	controllerDeployment = "Deployment/lustre-agent-controller"
)

func TestNoToolPrunesWhatMountsDependOn(t *testing.T) {
	objects := render(t, "--set=fileSystems.a.mountRoot=/mnt/a,clientConfigs.b.priority=1")
	for _, key := range []string{
		"LustreFileSystem/a", "LustreClientConfig/b", "CSIDriver/lustre-agent.io",
		"CustomResourceDefinition/lustrefilesystems.lustre-agent.io",
		"CustomResourceDefinition/lustreclientconfigs.lustre-agent.io",
	} {
		got := objectAs[metav1.PartialObjectMetadata](t, objects, key).Annotations
		if got["argocd.argoproj.io/sync-options"] != "Prune=false,Delete=false" || got["kustomize.toolkit.fluxcd.io/prune"] != "disabled" {
			t.Errorf("%s has the annotations %v; want Argo CD and Flux told to keep it", key, got)
		}
	}
}

func TestOurPodsTolerateBothStartupTaints(t *testing.T) {
	objects := render(t, "--set-json=agent.tolerations=[] --set-json=controller.tolerations=[]")
	for _, key := range []string{agentSet, controllerDeployment} {
		tolerations := podOf(t, objects, key).Spec.Tolerations
		for _, taint := range []string{ourTaint, autoscalerTaint} {
			if !slices.Contains(tolerations, corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists}) {
				t.Errorf("%s tolerates %v; want %s too", key, tolerations, taint)
			}
		}
	}
}

// The list is the "required" of the CRD in openshift/api, security/v1.
func TestTheSCCHasEveryFieldThatItsCRDRequires(t *testing.T) {
	scc := objectAs[map[string]any](t, render(t, "--set=platform=openshift"), "SecurityContextConstraints/lustre-agent-site-uid")
	for _, field := range []string{
		"allowHostDirVolumePlugin", "allowHostIPC", "allowHostNetwork", "allowHostPID", "allowHostPorts",
		"allowPrivilegedContainer", "allowedCapabilities", "defaultAddCapabilities", "priority",
		"readOnlyRootFilesystem", "requiredDropCapabilities", "volumes",
	} {
		if scc[field] == nil {
			t.Errorf("the SCC has no %s", field)
		}
	}
}

// The kubelet skips a key that the Secret lacks only if the source is optional.
func TestThePullSecretMayHaveEitherKey(t *testing.T) {
	pod := podOf(t, render(t, "--set=agent.modulePullSecret=registry"), agentSet)
	secret := pod.Spec.Volumes[0].Projected.Sources[0].Secret
	got := map[string]string{}
	for _, item := range secret.Items {
		got[item.Key] = item.Path
	}
	want := map[string]string{corev1.DockerConfigJsonKey: "pull-secret.json", corev1.DockerConfigKey: "pull-secret.dockercfg"}
	if !maps.Equal(got, want) || secret.Optional == nil || !*secret.Optional {
		t.Errorf("the Secret is projected as %v; want %v, and optional", secret, want)
	}
}

func TestMonitorsFindTheirPorts(t *testing.T) {
	type relabeling struct{ TargetLabel, Replacement string }
	type podMonitor struct {
		Spec struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct {
				Port        string
				Relabelings []relabeling
			}
		}
	}
	for _, tt := range []struct{ name, flags, job, workload, port string }{
		{"the agents", "", "lustre-agent", agentSet, "http:9988"},
		{"the agents, with TLS", "--set=metrics.tls.secretName=a,agent.port=9000", "lustre-agent", agentSet, "https:9000"},
		{"the controller", "", "lustre-agent-controller", controllerDeployment, "metrics:9990"},
		{"the controller, on the host's network", "--set=controller.hostNetwork=true,controller.ports.metrics=9001",
			"lustre-agent-controller", controllerDeployment, "metrics:9001"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			objects := render(t, "--set=monitoring.enabled=true "+tt.flags)
			monitor := objectAs[podMonitor](t, objects, "PodMonitor/"+tt.job).Spec
			endpoint := monitor.PodMetricsEndpoints[0]
			pod := podOf(t, objects, tt.workload)
			if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
				t.Errorf("the monitor selects %v, and the pod has %v", monitor.Selector.MatchLabels, pod.Labels)
			}
			if ports := namedPorts(pod.Spec); !slices.Contains(ports, tt.port) || !strings.HasPrefix(tt.port, endpoint.Port+":") {
				t.Errorf("the monitor names the port %q, and the pod has %v; want %s", endpoint.Port, ports, tt.port)
			}
			if !slices.Contains(endpoint.Relabelings, relabeling{"job", tt.job}) {
				t.Errorf("the relabelings are %v; want the job %s", endpoint.Relabelings, tt.job)
			}
		})
	}
}

// Probes and Services cannot find a port by a name that only an init container declares.
func TestProbesAndTheWebhookReachThePortsThatAreServed(t *testing.T) {
	objects := render(t, "--set=agent.port=9000,controller.hostNetwork=true,controller.ports.health=9001,controller.ports.webhook=9002")
	agent := podOf(t, objects, agentSet).Spec.Containers[0]
	controller := podOf(t, objects, controllerDeployment).Spec.Containers[0]
	service := objectAs[corev1.Service](t, objects, "Service/lustre-agent-webhook")
	for _, tt := range []struct {
		container  corev1.Container
		flag, port string
	}{
		{agent, "--listen", agent.StartupProbe.HTTPGet.Port.String()},
		{agent, "--listen", agent.LivenessProbe.HTTPGet.Port.String()},
		{controller, "--health-listen", controller.ReadinessProbe.HTTPGet.Port.String()},
		{controller, "--health-listen", controller.LivenessProbe.HTTPGet.Port.String()},
		{controller, "--admission-listen", service.Spec.Ports[0].TargetPort.String()},
	} {
		if !slices.Contains(tt.container.Args, tt.flag+"=:"+tt.port) || !strings.HasPrefix(tt.port, "900") {
			t.Errorf("port %s is asked, but the %s runs with %v", tt.port, tt.container.Name, tt.container.Args)
		}
	}
}
