package main

import (
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOverlaysBuildToWhatTheChartRenders(t *testing.T) {
	t.Chdir("../..")
	for _, overlay := range append(overlays, base) {
		t.Run(overlay.name, func(t *testing.T) {
			want, err := overlay.render()
			if err != nil {
				t.Fatal(err)
			}
			built, err := output(exec.Command("kustomize", "build", overlay.dir()))
			if err != nil {
				t.Fatal(err)
			}
			got, err := splitObjects(built)
			if err != nil {
				t.Fatal(err)
			}
			if got["Namespace//lustre-agent"] == nil {
				t.Error("no Namespace")
			}
			delete(got, "Namespace//lustre-agent")
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("-chart +overlay:\n%s", diff)
			}
		})
	}
}
