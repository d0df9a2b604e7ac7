package kmod

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

func TestConfigSpellings(t *testing.T) {
	const clean = "# a comment\noptions lnet networks=\"o2ib0(ib0), tcp(eth0)\" accept_port=988\noptions lnet accept-port=6988 \\\n  use_tcp_bonding\n"
	want := Settings{"networks": "o2ib0(ib0), tcp(eth0)", "accept_port": "6988", "use_tcp_bonding": "1"}
	for name, text := range map[string]string{
		"clean": clean, "CRLF and a BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs, no last newline": strings.TrimSpace(strings.ReplaceAll(clean, "options ", "\toptions\t")),
		"a comment at the end":  strings.ReplaceAll(clean, "=988", "=988 # was=1"),
		"UTF-16":                "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
	} {
		var c Config
		if c.parse("lustre.conf", text); !maps.Equal(c.Settings("lnet"), want) {
			t.Errorf("%s: got %v; want %v", name, c.Settings("lnet"), want)
		}
	}
}

func TestConfigPrecedence(t *testing.T) {
	root := t.TempDir()
	for file, text := range map[string]string{
		"usr/lib/modprobe.d/a.conf": "options lnet hidden=1",
		"etc/modprobe.d/a.conf":     "options lnet x=1 y=1 z=1\ninstall ko2iblnd /usr/sbin/probe\ninstall kefalnd /bin/false",
		"usr/lib/modprobe.d/b.conf": "options lnet y=2\nblacklist some-thing",
		"usr/lib/modprobe.d/c.conf": "options lnet masked=1",
		"etc/modprobe.d/d.conf.bak": "options lnet old=1",
		"proc/cmdline":              `ro lnet.z=3 "lnet.w=a b" modprobe.blacklist=one,two -- lnet.x=init`,
	} {
		synth.WriteFile(t, filepath.Join(root, file), text)
	}
	if err := os.Symlink("/dev/null", filepath.Join(root, "etc/modprobe.d/c.conf")); err != nil {
		t.Fatal(err)
	}
	c := must(ReadConfig(root))
	if want := (Settings{"x": "1", "y": "2", "z": "3", "w": "a b"}); !maps.Equal(c.Settings("lnet"), want) {
		t.Errorf("got %v; want %v", c.Settings("lnet"), want)
	}
	for name, want := range map[string]bool{"some_thing": true, "kefalnd": true, "two": true, "ko2iblnd": false, "lnet": false} {
		if got := c.whyUnwanted(name) != ""; got != want {
			t.Errorf("%s is blocked: %t; want %t", name, got, want)
		}
	}
}

func TestAValueCannotSetAnotherParameter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringOf(rapid.SampledFrom([]rune("ab =\"'\\\t\n\x00#"))).Draw(t, "value")
		settings := Settings{"label": value, "z": "1"}
		if settings.validate("lnet") != nil {
			return
		}
		if words := splitWords(settings.String()); len(words) != 2 || words[0] != "label="+value {
			t.Fatalf("%s splits into %q", settings, words)
		}
	})
}

func TestValuesAsTheKernelReadsThem(t *testing.T) {
	for _, tt := range []struct {
		kind      string
		good, bad []string
	}{
		{"int", []string{"0", "-5", "+5", "0x1F", "017", "2147483647"}, []string{"", "1k", "1_000", "1,000", "08", "0b1", " 1", "2147483648"}},
		{"uint", []string{"4294967295", "+1"}, []string{"-1", "4294967296"}},
		{"bool", []string{"1", "N", "yes", "off", "true"}, []string{"2", "o", ""}},
		{"array of int", []string{"1,2"}, []string{"1,x"}},
		{"debugmb", []string{"anything"}, nil},
	} {
		for i, value := range append(tt.good, tt.bad...) {
			if got := misfit(tt.kind, value); (got == "") != (i < len(tt.good)) {
				t.Errorf("misfit(%q, %q) = %q", tt.kind, value, got)
			}
		}
	}
	for pair, want := range map[[2]string]bool{{"1", "Y"}: true, {"0", "Y"}: false, {"0x10", "16"}: true, {"10", "16"}: false, {"a b", "a b"}: true} {
		if got := SameValue(pair[0], pair[1]); got != want {
			t.Errorf("SameValue(%q) = %t", pair, got)
		}
	}
}

func TestCompareReleases(t *testing.T) {
	ascending := []string{"5.14.0-427.9.1.el9_4", "5.14.0-427.68.1.el9_4", "5.14.0-503.el9", "5.14.0-503.1.1.el9", "6.1.9", "6.1.119", "6.12.0"}
	for i, a := range ascending {
		for j, b := range ascending {
			if got := CompareReleases(a, b); (got < 0) != (i < j) || (got > 0) != (i > j) {
				t.Errorf("CompareReleases(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add("options lnet a=\"b c\" \\\n d\nsoftdep a pre: b post: c\nblacklist x")
	f.Add("\xff\xfeo\x00")
	f.Fuzz(func(t *testing.T, text string) {
		var c Config
		c.parse("file", text)
		c.parseCommandLine(text)
		for module, settings := range c.settings {
			if settings.validate(module) == nil && len(splitWords(settings.String())) != len(settings) {
				t.Errorf("%v is spelt %s", settings, settings)
			}
		}
	})
}
