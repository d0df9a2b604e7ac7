package modules

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

var manifestFiles = []string{
	"../../images/rhcos/machine-config.yaml",
	"../../images/rhcos/machine-os-config.yaml",
	"../../images/kmm/machine-config.yaml",
	"../../images/kmm/module.yaml",
}

// manifest has the fields of the recipes' objects that tests use.
type manifest struct {
	Kind string
	Data map[string]string
	Spec struct {
		ContainerFile   []struct{ Content string }
		KernelArguments []string
		Tolerations     []corev1.Toleration
		ModuleLoader    struct {
			Container struct {
				Modprobe struct{ ModulesLoadingOrder []string }
			}
		}
	}
}

type manifests struct {
	machineOSConfig, module manifest
	dockerfile              string
	kernelArguments         []string
}

func readManifests(t testing.TB) (all manifests) {
	t.Helper()
	for _, file := range manifestFiles {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			var m manifest
			if err := yaml.Unmarshal([]byte(document), &m); err != nil {
				t.Fatalf("%s: %v", file, err)
			}
			switch m.Kind {
			case "MachineOSConfig":
				all.machineOSConfig = m
			case "MachineConfig":
				all.kernelArguments = append(all.kernelArguments, m.Spec.KernelArguments...)
			case "Module":
				all.module = m
			case "ConfigMap":
				all.dockerfile = m.Data["dockerfile"]
			}
		}
	}
	return all
}

// softDependencies is the configuration that KMM gives modprobe for the Module's order of loading.
func (m manifests) softDependencies() (text string) {
	order := m.module.Spec.ModuleLoader.Container.Modprobe.ModulesLoadingOrder
	for i := 1; i < len(order); i++ {
		text += fmt.Sprintf("softdep %s pre: %s\n", order[i-1], order[i])
	}
	return text
}

func TestManifestsKeepThePlatformsRules(t *testing.T) {
	all := readManifests(t)
	if size := len(all.machineOSConfig.Spec.ContainerFile[0].Content); size == 0 || size > 4096 {
		t.Errorf("the MachineOSConfig's Containerfile has %d characters; OpenShift takes 1 to 4096", size)
	}
	// KMM drops a node that has one taint of these effects that the Module does not tolerate.
	for _, taint := range []corev1.Taint{
		{Key: "lustre-agent.io/not-ready", Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
		{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule},
		{Key: "node-role.kubernetes.io/infra", Value: "reserved", Effect: corev1.TaintEffectNoExecute},
	} {
		if !slices.ContainsFunc(all.module.Spec.Tolerations, func(toleration corev1.Toleration) bool {
			return toleration.ToleratesTaint(logr.Discard(), &taint, false)
		}) {
			t.Errorf("KMM's Module does not tolerate %s", taint.ToString())
		}
	}
	if len(all.kernelArguments) == 0 {
		t.Error("no MachineConfig gives the kernel an argument")
	}
	// GRUB pastes a boot entry's options into a script. These are the characters that its lexer does not take as text.
	for _, argument := range all.kernelArguments {
		if strings.ContainsAny(argument, "{}|&$;<> \t'\"\\") {
			t.Errorf("GRUB would not pass %q on as it is", argument)
		}
	}
}

// The CRDs are other projects' files, so they are not in this repository.
func TestManifestsFitThePlatformsCRDs(t *testing.T) {
	dir := os.Getenv("PLATFORM_CRDS")
	if dir == "" {
		t.Skip("NOT CHECKED: set PLATFORM_CRDS to a directory with the CRDs of MachineConfig, MachineOSConfig and KMM's Module")
	}
	c := cluster.Start(t, cluster.Options{})
	kubectl := func(args ...string) {
		t.Helper()
		if out, err := c.Command("kubectl", args...).CombinedOutput(); err != nil {
			t.Fatalf("kubectl %v: %v\n%s", args, err, out)
		}
	}
	kubectl("create", "-f", filepath.Clean(dir))
	kubectl("wait", "--for=condition=Established", "--timeout=5m", "crd", "--all")
	kubectl("create", "namespace", "lustre-agent")
	for _, file := range manifestFiles {
		kubectl("create", "--validate=strict", "-f", file)
	}
}
