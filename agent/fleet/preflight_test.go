package fleet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestPreflight(t *testing.T) {
	const kernel = "6.1.0-41-amd64"
	config := func(priority int32, bundles ...string) *v1.LustreClientConfig {
		return &v1.LustreClientConfig{Spec: v1.ClientConfigSpec{Priority: priority, Modules: v1.Modules{Bundles: bundles}}}
	}
	type configs = []*v1.LustreClientConfig
	for _, tt := range []struct {
		name    string
		modules snapshot.Modules
		running string
		configs configs
		want    Fit
	}{
		{name: "only the host's modules", want: FitUnknown},
		{name: "it runs already", running: kernel, want: Fits},
		{name: "a staged image has the last word", running: kernel, configs: configs{config(0, "Fits")},
			modules: snapshot.Modules{NextKernels: []snapshot.NextKernel{{Release: kernel}}}, want: DoesNotFit},
		{name: "a directory has it", configs: configs{config(0, "/opt/bundle")}, modules: snapshot.Modules{BundleKernels: []string{kernel}}, want: Fits},
		{name: "a directory lacks it", configs: configs{config(0, "/opt/bundle")}, want: DoesNotFit},
		{name: "a later image has it", configs: configs{config(0, "/opt/bundle", "Unknown", "Fits")}, want: Fits},
		{name: "a registry does not answer", configs: configs{config(0, "Unknown", "DoesNotFit")}, want: FitUnknown},
		{name: "the highest priority counts", configs: configs{config(0, "Fits"), config(1, "DoesNotFit")}, want: DoesNotFit},
		{name: "a tie", configs: configs{config(0, "Fits"), config(0, "Fits")}, want: FitUnknown},
	} {
		t.Run(tt.name, func(t *testing.T) {
			node := nodeWith("a", snapshot.Mounted, func(s *snapshot.Node) { s.Modules = tt.modules })
			node.Status.NodeInfo.KernelVersion = tt.running
			pulled := map[string]bool{}
			p := PreflightOf(kernel, NodesOf([]*corev1.Node{node, node}), tt.configs, func(image, _ string) Forecast {
				if pulled[image] {
					t.Errorf("pulled %s twice", image)
				}
				pulled[image] = true
				return Forecast{Fit: Fit(image)}
			})
			if len(p.Groups) != 1 || p.Groups[0].Fit != tt.want || p.Ready != (tt.want == Fits) {
				t.Errorf("got %+v; want %s", p, tt.want)
			}
		})
	}
}
