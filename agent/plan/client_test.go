package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func TestAFirstStartLoadsNoModulesPastABrokenClientConfig(t *testing.T) {
	const (
		head   = "---\napiVersion: lustre-agent.io/v1\nmetadata: {name: a}\n"
		valid  = "apiVersion: lustre-agent.io/v1\nkind: LustreFileSystem\nmetadata: {name: fs}\nspec: {source: '10.0.0.1@tcp:/fs'}\n"
		client = head + "kind: LustreClientConfig\n"
	)
	for _, tt := range []struct {
		name, text string
		held       bool
	}{
		{"a wrong value", client + "spec: {modules: {policy: Chek}}\n", true},
		{"a wrong field", client + "spec: {moduls: {}}\n", true},
		{"a wrong kind", head + "kind: LustreClientConfg\n", true},
		{"broken YAML", client + "spec: {modules: [\n", true},
		{"a duplicate", client + client, true},
		{"only a file system is invalid", client + head + "kind: LustreFileSystem\n", false},
		{"it is commented out", head + "kind: LustreFileSystem\n# kind: LustreClientConfig\n", false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			set, err := config.Parse("f.yaml", []byte(valid+tt.text))
			if err == nil {
				t.Fatal("the file has no fault")
			}
			first := Accept(time.Now(), nil, set)
			if strings.Contains(first.ClientError, "f.yaml") != tt.held {
				t.Errorf("ClientError = %q; want one that names the file: %t", first.ClientError, tt.held)
			}
			later := Accept(time.Now(), &state.Config{}, set)
			if later.ClientError != "" {
				t.Errorf("with a last good configuration, ClientError = %q; want none", later.ClientError)
			}
		})
	}
}

func TestThePreferenceAndTheCertificatesReachTheModules(t *testing.T) {
	var c state.Config
	if wanted := Modules(c, host.Facts{}); wanted.PreferBundles {
		t.Error("by default, bundles come before the host")
	}
	c.Client.Spec.Modules = v1.Modules{Prefer: v1.PreferBundles, TrustedCertificates: []string{"PEM"}}
	if wanted := Modules(c, host.Facts{}); !wanted.PreferBundles || !slices.Equal(wanted.TrustedCertificates, []string{"PEM"}) {
		t.Errorf("got %+v", wanted)
	}
}
