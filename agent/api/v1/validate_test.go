package v1

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func decode[T any](t *testing.T, manifest string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(manifest, "\t", " ")), object); err != nil {
		t.Fatalf("%s: %v", manifest, err)
	}
	return object
}

func fileSystem(t *testing.T, spec string) *LustreFileSystem {
	t.Helper()
	return decode[LustreFileSystem](t, testCase{kind: FileSystemKind, spec: spec}.manifest("test"))
}

func TestValidate(t *testing.T) {
	for _, tt := range testCases() {
		var err error
		if tt.kind == FileSystemKind {
			err = fileSystem(t, tt.spec).Validate()
		} else {
			err = decode[LustreClientConfig](t, tt.manifest("test")).Validate()
		}
		errs, _ := errors.AsType[FieldErrors](err)
		if (err == nil) != (tt.field == "") || err != nil && (errs[0].Field != tt.field || !strings.Contains(errs[0].Err.Error(), tt.cause)) {
			t.Errorf("{%s}: %v; want %s: ...%s...", tt.spec, err, tt.field, tt.cause)
		}
	}
	for name, valid := range map[string]bool{strings.Repeat("a", 63): true, "a.b": true, strings.Repeat("a", 64): false, "Scratch": false, "": false} {
		fs := fileSystem(t, basics)
		if fs.Name = name; (fs.Validate() == nil) != valid {
			t.Errorf("the name %q: %v; want valid: %t", name, fs.Validate(), valid)
		}
	}
}

func TestMountSource(t *testing.T) {
	const want = "mgs@tcp:/testfs/a/b"
	byID := fileSystem(t, "fsx: {fileSystemId: fs-01234567}, subdirectory: a/b")
	if _, err := byID.MountSource(); !errors.Is(err, ErrSourcePending) {
		t.Errorf("with no status: %v; want ErrSourcePending", err)
	}
	byID.Status.FSx = &FSxStatus{DNSName: "mgs", MountName: "testfs"}
	byHand := fileSystem(t, "fsx: {dnsName: mgs, mountName: testfs}, subdirectory: /a/b/")
	byHand.Status.FSx = &FSxStatus{DNSName: "other", MountName: "other"}
	for _, fs := range []*LustreFileSystem{byID, byHand, fileSystem(t, "name: testfs, mgsNids: mgs, subdirectory: a/b"), fileSystem(t, "source: 'mgs:/testfs/a/b'")} {
		if got, err := fs.MountSource(); err != nil || got.String() != want {
			t.Errorf("%+v: %v, %v; want %s", fs.Spec, got, err, want)
		}
	}
	byID.Status.FSx.MountName = "a,nolock"
	if got, err := byID.MountSource(); err == nil {
		t.Errorf("a status with a comma gives %s; want an error", got)
	}
}

func TestDefaults(t *testing.T) {
	type settings struct {
		required   bool
		scheduling Scheduling
		lostOSTs   int
		selected   bool
	}
	for spec, want := range map[string]settings{
		"":                                    {true, SchedulingLabel, 5, true},
		"required: false, nodeSelector: {}":   {false, SchedulingLabel, 5, true},
		"maintenance: true":                   {false, SchedulingLabel, 5, true},
		"onDemand: true, required: true":      {false, SchedulingNone, 5, true},
		"maxLostOSTPercent: 0":                {true, SchedulingLabel, 0, true},
		"nodeSelector: {matchLabels: {a: b}}": {true, SchedulingLabel, 5, true},
		"nodeSelector: {matchLabels: {a: c}}": {true, SchedulingLabel, 5, false},
	} {
		fs := fileSystem(t, spec)
		if got := (settings{fs.IsRequired(), fs.EffectiveScheduling(), fs.LostOSTPercent(), fs.Selects(map[string]string{"a": "b"})}); got != want {
			t.Errorf("{%s}: %+v; want %+v", spec, got, want)
		}
	}
}

func TestRootsOverlap(t *testing.T) {
	for other, want := range map[string]bool{"/mnt/a/": true, "/mnt": true, "/": true, "/mnt//a/b": true, "/mnt/ab": false, "/mnt/b": false} {
		if RootsOverlap("/mnt/a", other) != want || RootsOverlap(other, "/mnt/a") != want {
			t.Errorf("RootsOverlap(/mnt/a, %s) is not %t both ways", other, want)
		}
	}
}

func TestClaims(t *testing.T) {
	fs := fileSystem(t, basics+`namespaces: {
		a: {modes: [ReadOnlyMany, ReadWriteMany]}, b: {claimName: work, subdirectory: /b/, mountPath: /work/, env: WORK}, bad: {subdirectory: ..}}`)
	want := []Claim{
		{FileSystem: "test", Namespace: "a", Name: "test-rwx", Mode: corev1.ReadWriteMany, MountPath: "/mnt/lustre/a"},
		{FileSystem: "test", Namespace: "a", Name: "test-rox", Mode: corev1.ReadOnlyMany, MountPath: "/mnt/lustre/a"},
		{FileSystem: "test", Namespace: "b", Name: "work", Mode: corev1.ReadWriteMany, Subdirectory: "b", MountPath: "/work", Env: "WORK"},
	}
	if got := fs.AllClaims(); !reflect.DeepEqual(got, want) || fs.Claims("unlisted") != nil {
		t.Errorf("AllClaims = %+v; want %+v, and none for others", got, want)
	}
}

func TestCheckNamespace(t *testing.T) {
	type m = map[string]string
	fs, optedIn, uid := fileSystem(t, "identity: Namespace"), m{LabelInject: "true"}, m{AnnotationUID: "1000"}
	for _, tt := range []struct {
		name, namespace     string
		labels, annotations m
		enforced            bool
	}{
		{"label and UID", "a", optedIn, uid, true},
		{"the legacy names", "a", m{LegacyLabelInject: ""}, m{LegacyAnnotationUID: "1000"}, true},
		{"no label", "a", nil, uid, false},
		{"our label wins", "a", m{LabelInject: "false", LegacyLabelInject: ""}, uid, false},
		{"no UID", "a", optedIn, m{AnnotationGID: "1"}, false},
		{"a negative UID", "a", optedIn, m{AnnotationUID: "-1"}, false},
		{"a UID that would wrap to root", "a", optedIn, m{AnnotationUID: "4294967296"}, false},
		{"a bad group", "a", optedIn, m{AnnotationUID: "1", AnnotationGroups: "1,wheel"}, false},
		{"admission skips system namespaces", "kube-system", optedIn, uid, false},
	} {
		if err := fs.CheckNamespace(tt.namespace, tt.labels, tt.annotations); (err == nil) != tt.enforced {
			t.Errorf("%s: %v; want enforced: %t", tt.name, err, tt.enforced)
		}
	}
}
