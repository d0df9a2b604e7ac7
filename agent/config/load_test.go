package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
)

const clean = `apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata:
  name: scratch
spec:
  name: testfs
  mgsNids: 10.0.0.1@tcp:10.0.0.2@tcp
  mountRoot: /mnt/lustre/données
  mountOptions: [flock, noatime]
  required: false
  tunables:
    osc.*.max_rpcs_in_flight: "32"
`

func named(name, root string) string {
	return fmt.Sprintf("apiVersion: lustre-agent.io/v1\nkind: LustreFileSystem\nmetadata: {name: %s}\nspec:\n  source: mgs:/testfs\n  mountRoot: %s\n", name, root)
}

func edit(old, with string) string { return strings.Replace(clean, old, with, 1) }

func asItem(document string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(document), "\n", "\n  ") + "\n"
}

func encode(e encoding.Encoding, text string) string {
	encoded, _ := e.NewEncoder().String(text)
	return encoded
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func names(set Set) string {
	var all []string
	for _, fs := range set.FileSystems {
		all = append(all, fs.Name)
	}
	return strings.Join(all, ",")
}

func sameAsClean() map[string]string {
	asJSON, _ := yaml.YAMLToJSON([]byte(clean))
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"CRLF":                   crlf,
		"CR":                     strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":                    "\ufeff" + clean,
		"joined files with BOMs": "\ufeff# first\n---\n\ufeff" + clean,
		"UTF-16LE":               encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"UTF-16BE":               encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"UTF-16 with no BOM":     encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), clean),
		"UTF-32":                 encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean),
		"Latin-1 in a comment":   "# Andr\xe9\n" + clean,
		"no last line break":     strings.TrimSpace(clean),
		"blanks and tabs":        strings.ReplaceAll(clean, "\n", " \n\t\n"),
		"no-break spaces":        strings.ReplaceAll(clean, " ", "\u00a0")[:strings.Index(strings.ReplaceAll(clean, " ", "\u00a0"), "[")] + clean[strings.Index(clean, "["):],
		"empty documents":        "%YAML 1.2\n---\n---\n# nothing\n--- # here\n" + clean + "...\n---\nnull\n---",
		"JSON":                   string(asJSON),
		"JSON indented by tabs":  strings.ReplaceAll(string(asJSON), `,"`, ",\n\t\""),
		"a List":                 "apiVersion: v1\nitems:\n" + asItem(clean) + "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
		"a typed list":           "apiVersion: lustre-agent.io/v1\nkind: LustreFileSystemList\nitems:\n" + asItem(clean[strings.Index(clean, "metadata"):]),
		"a cluster's fields": edit("  name: scratch\n", "  name: scratch\n  uid: 1-2\n  resourceVersion: \"7\"\n  generation: 2\n  creationTimestamp: 2024-01-01T00:00:00Z\n"+
			"  finalizers: [a]\n  managedFields: [{fieldsV1: {f:spec: {}}}]\n") + "status: {nodesReady: 3, newer: true}\n",
		"beside other kinds": "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\n" + clean,
		"YAML 1.1's no":      edit("false", "no"),
		"a bare number":      edit(`"32"`, "32"),
		"empty values":       clean + "  nodeSelector:\n  subdirectory: ~\n",
		"an anchor, merged":  "status: &base {name: testfs, mountRoot: /other}\n" + edit("  name: testfs\n", "  <<: *base\n"),
		"a block of text":    edit("mgsNids: ", "mgsNids: >\n    "),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	var want v1.LustreFileSystem
	must(t, yaml.UnmarshalStrict([]byte(clean), &want))
	for name, text := range sameAsClean() {
		if got, err := Parse("f.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, Set{FileSystems: []v1.LustreFileSystem{want}}) {
			t.Errorf("%s: %+v, %v; want %+v", name, got, err, want)
		}
	}
}

func TestNamesThatLookLikeNumbers(t *testing.T) {
	for _, name := range []string{"01234567", "1234e567", "0x10", "no"} {
		set, warnings, err := Check(write(t, filepath.Join(t.TempDir(), "f.yaml"), edit("testfs", name)))
		if err != nil || set.FileSystems[0].Spec.Name != name {
			t.Errorf("name: %s gives %+v, %v, %v", name, set, warnings, err)
		}
	}
}

func aliasBomb(link string) string {
	bomb := "status:\n  a0: &a0 {x: y}\n"
	for i := 1; i < 100; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d "+link+"\n", i, i-1)
	}
	return clean + bomb
}

func many(count int) string {
	var text strings.Builder
	for i := range count {
		text.WriteString("---\n" + named(fmt.Sprint("fs", i), fmt.Sprint("/mnt/fs", i)))
	}
	return text.String()
}

const clientConfig = "---\napiVersion: lustre-agent.io/v1\nkind: LustreClientConfig\nmetadata: {name: %s}\nspec: {%s}\n"

var refusals = []struct{ name, text, want string }{
	{"a misspelt field", edit("mountRoot", "mountroot"), "f.yaml:8: LustreFileSystem scratch: spec.mountroot: unknown field; did you mean mountRoot?"},
	{"a field out of place", edit("  required", "required"), "f.yaml:11"},
	{"an unknown field", clean + "flock: true\n", "f.yaml:13: LustreFileSystem scratch: flock: unknown field; check its indentation, or use one of"},
	{"unknown metadata", edit("  name: scratch\n", "  name: scratch\n  lables: {}\n"), "metadata.lables: unknown field; did you mean labels?"},
	{"a bad NID, in a later document", "\n---\n# a\n---\n" + edit("2@tcp", "2@ib0"), `f.yaml:11: LustreFileSystem scratch: spec.mgsNids: NID "10.0.0.2@ib0": "ib0" is an interface`},
	{"a smuggled option", edit("[flock, noatime]", "\n    - ro\n    - flock,device=a:/b"), "f.yaml:11: LustreFileSystem scratch: spec.mountOptions[1]: option \"flock,device=a:/b\""},
	{"a smuggled option that YAML splits", edit("noatime]", "device=a:/b]"), "spec.mountOptions[1]: option \"device=a:/b\""},
	{"options as one string", edit("[flock, noatime]", "flock,noatime"), "where a list belongs"},
	{"a missing field", edit("  mountRoot: /mnt/lustre/données\n", ""), "f.yaml:5: LustreFileSystem scratch: spec.mountRoot: the path is missing"},
	{"a repeated field", clean + "  name: other\n", "f.yaml:13: LustreFileSystem scratch: spec.name: it is already set on line 6"},
	{"no separator", clean + clean, "put a line with --- between two resources"},
	{"a duplicate name", clean + "---\n" + named("scratch", "/mnt/b"), "f.yaml:16: LustreFileSystem scratch: metadata.name: duplicate name, also used by scratch (f.yaml:4)"},
	{"overlapping roots", clean + "---\n" + named("b", "/mnt/lustre/"), `spec.mountRoot: "/mnt/lustre" overlaps "/mnt/lustre/données" of scratch (f.yaml:8)`},
	{
		"one claim twice", clean + "  namespaces: {a: {}}\n---\n" + named("b", "/mnt/b") + "  namespaces: {a: {claimName: scratch-rwx}}\n",
		"the claim scratch-rwx also belongs to scratch",
	},
	{"a tie", fmt.Sprintf(clientConfig+clientConfig, "a", "", "b", "nodeSelector: {}"), "LustreClientConfig b: spec.priority: it ties at 0 with a"},
	{"maybe octal", fmt.Sprintf(clientConfig, "a", "priority: 010"), "leading zero"},
	{"a number too large", fmt.Sprintf(clientConfig, "a", "priority: 4294967297"), "in range"},
	{"not a boolean", edit("false", "maybe"), "neither true nor false"},
	{"a misspelt List", "apiVersion: v1\nkind: list\nitems:\n" + asItem(clean), "write List"},
	{"a Markdown fence", "```yaml\n" + clean + "```\n", "f.yaml:1: not valid YAML: the line is a Markdown fence"},
	{"a comment in JSON", "// a\n{\n\"a\": 1}", "start it with '#'"},
	{"a tab", edit("  mountRoot", "\tmountRoot"), "f.yaml:8: not valid YAML: the line is indented with a tab"},
	{"typographic quotes", edit(`"32"`, "“32”"), "typographic quotes"},
	{"Latin-1 in a value", edit("é", "\xe9"), "save the file as UTF-8"},
	{"a tag", edit("testfs", "!Ref name"), "the tag !Ref"},
	{"a template", edit("testfs", "{{ .name }}"), "where a single value belongs"},
	{"another version", edit("/v1", "/v2"), "apiVersion: \"lustre-agent.io/v2\" is not a version"},
	{"a misspelt kind", edit("FileSystem", "Filesystem"), "kind: \"LustreFilesystem\" is not a kind"},
	{"an fstab", "10.0.0.1@tcp:/testfs /mnt lustre defaults 0 0\n", "lustre-agent import"},
	{"empty", "", "holds no LustreFileSystem"},
	{"only comments", "# apiVersion: lustre-agent.io/v1\n---\n", "holds no LustreFileSystem"},
	{"a List cut off", "apiVersion: v1\nkind: List\nitems:\n", "the list of resources is missing"},
	{"cut off in a list", clean[:strings.Index(clean, "noatime")], "that the file is complete"},
	{"zeros after a crash", clean + "\x00\x00\x00\x00", "NUL bytes"},
	{"too many file systems", many(v1.MaxFileSystems + 1), "more than 256 file systems"},
	{"an alias bomb", aliasBomb("[*a%d, *a%[2]d]"), "aliases expand"},
	{"a merge bomb", aliasBomb("{<<: [*a%d, *a%[2]d]}"), "aliases expand"},
	{"an alias of itself", clean + "status: &a [*a]\n", "refer to themselves"},
	{"deep nesting", strings.Repeat("[", 100000), "not valid YAML"},
	{"documents without end", strings.Repeat("~\n---\n", 10001), "more than 10000 documents"},
	{"errors without end", strings.Repeat("a\n---\n", 1000), "there are more errors"},
}

func TestRefusals(t *testing.T) {
	for _, tt := range refusals {
		set, err := Parse("f.yaml", []byte(tt.text))
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: %v; want %q", tt.name, err, tt.want)
		} else if !set.Incomplete || len(set.Problems) == 0 || len(set.FileSystems)+len(set.ClientConfigs) > 0 {
			t.Errorf("%s: the set is %+v; want it incomplete, with problems and no resource", tt.name, set)
		}
	}
	if set, err := Parse("f.yaml", []byte(many(v1.MaxFileSystems))); len(set.FileSystems) != v1.MaxFileSystems {
		t.Errorf("at the limit: %d file systems, %v", len(set.FileSystems), err)
	}
}

func TestValidOnesAreNotHeldUp(t *testing.T) {
	text := named("a", "/mnt/a") + "---\n{broken\n---\n" + named("bad", "/etc") + "---\n" + named("b", "/mnt/b")
	if set, _ := Parse("f.yaml", []byte(text)); names(set) != "a,b" || !set.Incomplete || len(set.Problems) != 2 {
		t.Errorf("got %q, %+v; want a and b, and two problems", names(set), set.Problems)
	}
}

func TestCray(t *testing.T) {
	set, err := Parse("f.yaml", []byte(`
apiVersion: lus.cray.hpe.com/v1beta1
kind: LustreFileSystem
metadata: {name: global, namespace: nnf, finalizers: [lus.cray.hpe.com/lustre_fs]}
spec:
  name: lus
  mgsNids: mgs1@kfi:mgs2@kfi
  mountRoot: /lus/global
  storageClassName: nnf-lustre-fs
  namespaces: {default: {modes: [ReadOnlyMany]}, none: {}}
status: {namespaces: {default: {modes: {ReadOnlyMany: {state: Ready}}}}}
`))
	must(t, err)
	fs := set.FileSystems[0]
	source, _ := fs.MountSource()
	if claims := fs.AllClaims(); source.String() != "mgs1@kfi:mgs2@kfi:/lus" || len(claims) != 1 || claims[0].Name != "global-default-readonlymany-pvc" {
		t.Errorf("got %s with claims %+v", source, claims)
	}
}

func TestSymlinkedMountRoots(t *testing.T) {
	dir := t.TempDir()
	for link, target := range map[string]string{"etc": "/etc", "dangling": "/usr/none", "up": strings.Repeat("../", 20), "alias": "real", "loop": "loop"} {
		must(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	for root, want := range map[string]string{
		"etc":      `leads through a symbolic link: "/etc" is a system directory`,
		"dangling": "inside the system directory /usr",
		"up/proc":  `"/proc" is a system directory`,
		"alias/a":  "overlaps",
		"loop/a":   "loop",
	} {
		_, err := Parse("f.yaml", []byte(named("real", dir+"/real")+"---\n"+named("linked", dir+"/"+root)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", root, err, want)
		}
	}
	if _, err := Parse("f.yaml", []byte(named("linked", dir+"/alias/a"))); err != nil {
		t.Errorf("a harmless link: %v", err)
	}
	if got, err := (linkResolver{remote: map[string]bool{dir: true}}).resolve(dir + "/etc"); got != dir+"/etc" {
		t.Errorf("a link inside a network mount resolves to %q, %v; want it left unread", got, err)
	}
}

// writeConfigMap changes a directory in the steps that the kubelet takes.
func writeConfigMap(t *testing.T, dir, version, name, text string) {
	t.Helper()
	previous, _ := os.Readlink(filepath.Join(dir, configMapData))
	write(t, filepath.Join(dir, version, name), text)
	must(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
	must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, configMapData)))
	must(t, os.Symlink(filepath.Join(configMapData, name), filepath.Join(dir, name)))
	if previous != "" {
		must(t, os.RemoveAll(filepath.Join(dir, previous)))
	}
}

func TestDirectories(t *testing.T) {
	for _, tt := range []struct {
		name, want, problem string
		fill                func(dir string)
	}{
		{name: "empty", fill: func(string) {}},
		{name: "missing", problem: "no such file", fill: func(dir string) { must(t, os.Remove(dir)) }},
		{name: "editors' leftovers", want: "a,b", fill: func(dir string) {
			for _, name := range []string{"a.yaml", "a.yaml~", ".a.yaml.swp", "a.yaml.rpmnew", ".#a.yaml", "old/a.yaml"} {
				write(t, filepath.Join(dir, name), named("a", "/mnt/a"))
			}
			write(t, filepath.Join(dir, "b.YML"), named("b", "/mnt/b"))
		}},
		{name: "only other names", problem: "ends in .yaml", fill: func(dir string) { write(t, filepath.Join(dir, "config"), clean) }},
		{name: "a ConfigMap, with an old key's link still there", want: "b", fill: func(dir string) {
			writeConfigMap(t, dir, "..1", "a.yaml", named("a", "/mnt/a"))
			writeConfigMap(t, dir, "..2", "b.yaml", named("b", "/mnt/b"))
		}},
		{name: "a pipe", want: "scratch", problem: "not a regular file", fill: func(dir string) {
			write(t, filepath.Join(dir, "a.yaml"), clean)
			must(t, syscall.Mkfifo(filepath.Join(dir, "b.yaml"), 0o644))
		}},
		{name: "a file at the limit, and one past it", want: "a", problem: "b.yaml: the file is larger than the limit of 1 MiB", fill: func(dir string) {
			for i, name := range []string{"a", "b"} {
				text := named(name, "/mnt/"+name)
				write(t, filepath.Join(dir, name+".yaml"), text+strings.Repeat("#", input.MaxFileSize+i-len(text)))
			}
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			dir := t.TempDir()
			tt.fill(dir)
			set, err := Load(dir)
			if names(set) != tt.want || set.Incomplete != (tt.problem != "") || !strings.Contains(fmt.Sprint(err), tt.problem) {
				t.Errorf("got %q, incomplete %t, %v; want %q and %q", names(set), set.Incomplete, err, tt.want, tt.problem)
			}
		})
	}
}

// Our decoder must read whatever Kubernetes's own library writes.
func TestDecoderAgreesWithKubernetes(t *testing.T) {
	text := rapid.OneOf(rapid.StringMatching(`[!-~][ -~]{0,20}`), rapid.SampledFrom([]string{"no", "~", "010", "1e3", "null", "---", "a: b", "# a"}))
	rapid.Check(t, func(t *rapid.T) {
		var want v1.LustreFileSystem
		if err := yaml.Unmarshal([]byte(clean), &want); err != nil {
			t.Fatal(err)
		}
		want.Annotations = rapid.MapOfN(text.Filter(func(key string) bool { return key != "<<" }), rapid.OneOf(text, rapid.Just("a\n---\nb")), 1, 4).Draw(t, "annotations")
		want.Spec.Tunables = rapid.MapOfN(rapid.StringMatching(`osc\.\*\.max_[a-z]{1,9}`), text, 1, 4).Draw(t, "tunables")
		want.Spec.MaxLostOSTPercent = rapid.Ptr(rapid.Int32Range(0, 100), true).Draw(t, "percent")
		want.Spec.OnDemand = rapid.Bool().Draw(t, "on demand")
		written, err := yaml.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse("f.yaml", written); err != nil || !reflect.DeepEqual(got.FileSystems[0], want) {
			t.Fatalf("%s\nreads as %+v, %v", written, got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range sameAsClean() {
		f.Add([]byte(text))
	}
	for _, tt := range refusals {
		f.Add([]byte(tt.text[:min(len(tt.text), 2000)]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := Parse("f.yaml", data)
		if set.Incomplete != (err != nil) || slices.ContainsFunc(set.Problems, func(p string) bool { return strings.ContainsAny(p, "\x1b\r") }) {
			t.Errorf("incomplete is %t with the error %q", set.Incomplete, err)
		}
		for _, fs := range set.FileSystems {
			if err := fs.Validate(); err != nil {
				t.Errorf("an invalid file system is in the set: %v", err)
			}
		}
	})
}

// BenchmarkRefusal shows how long the worst files within the size limit take to refuse.
func BenchmarkRefusal(b *testing.B) {
	fill := func(start, unit, end string) string {
		return start + strings.Repeat(unit, (input.MaxFileSize-len(start+end))/len(unit)) + end
	}
	for name, text := range map[string]string{
		"alias-bomb":      aliasBomb("[*a%d, *a%[2]d]"),
		"one-long-list":   fill(clean+"  mountOptions: [", "a,", "]"),
		"tiny-documents":  fill("", "---\n~\n", ""),
		"tiny-items":      fill("[", "[],", "]"),
		"deep-nesting":    fill("", "[", ""),
		"repeated-keys":   fill(clean, "a: b\n", ""),
		"many-resources":  many(8000),
		"aliased-mapping": clean + "status: {a: &a {" + strings.Repeat("k: v,", 500) + "}, b: [" + strings.Repeat("*a,", 200000) + "]}",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Parse("f.yaml", []byte(text)); err == nil {
					b.Fatal("the file was accepted")
				}
			}
		})
	}
}
