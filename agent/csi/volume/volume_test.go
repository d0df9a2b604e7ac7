package volume

import (
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

func TestBuiltVolumesReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Volume{
			FileSystem:   rapid.StringMatching(`[a-z][a-z0-9]{0,9}`).Draw(t, "file system"),
			Namespace:    rapid.StringMatching(`[a-z](-?[a-z0-9]){0,9}`).Draw(t, "namespace"),
			Grant:        rapid.SampledFrom([]Grant{GrantResource, GrantVolume}).Draw(t, "grant"),
			Subdirectory: rapid.StringMatching(`([a-zé ,=]{1,5}(/[a-z][a-z.]{0,5}){0,3})?`).Draw(t, "subdirectory"),
			ReadOnly:     rapid.Bool().Draw(t, "read-only"),
		}
		got, err := FromPersistentVolume(want.PersistentVolume("pv", "claim", v1.SchedulingLabel))
		if got != want || err != nil {
			t.Fatalf("read back %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestParseRefuses(t *testing.T) {
	good := Volume{FileSystem: "scratch", Namespace: "team", Grant: GrantVolume}.Attributes()
	for _, tt := range []struct{ key, value string }{
		{"version", "2"}, {"version", ""}, {"fileSystem", ""}, {"namespace", ""}, {"grant", "resource"}, {"readOnly", "yes"},
		{"subDirectory", "a"}, {"subdirectory", "/a"}, {"subdirectory", "a/"}, {"subdirectory", "a/../b"},
		{"subdirectory", ".."}, {"subdirectory", "."}, {"subdirectory", "a\x00"},
	} {
		attributes := maps.Clone(good)
		attributes[tt.key] = tt.value
		if v, err := Parse(attributes); err == nil || !strings.Contains(err.Error(), tt.key) {
			t.Errorf("with %s=%q, Parse = %+v, %v; want an error that names the key", tt.key, tt.value, v, err)
		}
	}
	if _, err := FromPersistentVolume(&corev1.PersistentVolume{}); !errors.Is(err, ErrForeign) {
		t.Errorf("a volume with no driver gives %v, want ErrForeign", err)
	}
}

func TestIsCoveredBy(t *testing.T) {
	for _, tt := range []struct {
		name, has, given string
		readOnly         bool
		mode             corev1.PersistentVolumeAccessMode
		want             bool
	}{
		{name: "the same", has: "a", given: "a", mode: corev1.ReadWriteMany, want: true},
		{name: "further down", has: "a/b", given: "a", mode: corev1.ReadWriteMany, want: true},
		{name: "part of the whole", has: "a", mode: corev1.ReadWriteMany, want: true},
		{name: "reading what may be written", readOnly: true, mode: corev1.ReadWriteMany, want: true},
		{name: "a longer name", has: "ab", given: "a", mode: corev1.ReadWriteMany},
		{name: "the whole for a part", given: "a", mode: corev1.ReadWriteMany},
		{name: "writing what may be read", mode: corev1.ReadOnlyMany},
	} {
		v := Volume{Subdirectory: tt.has, ReadOnly: tt.readOnly}
		if got := v.IsCoveredBy(v1.Claim{Subdirectory: tt.given, Mode: tt.mode}); got != tt.want {
			t.Errorf("%s: IsCoveredBy = %v, want %v", tt.name, got, tt.want)
		}
	}
}

func FuzzSubdirectory(f *testing.F) {
	f.Add("projects/a")
	f.Add("a/../..")
	f.Fuzz(func(t *testing.T, path string) {
		v, err := Parse(Volume{FileSystem: "a", Namespace: "b", Grant: GrantVolume, Subdirectory: path}.Attributes())
		if err == nil && (strings.HasPrefix(v.Subdirectory, "/") || strings.Contains("/"+v.Subdirectory+"/", "/../")) {
			t.Fatalf("%q is accepted, and leads out of the mount", path)
		}
	})
}
