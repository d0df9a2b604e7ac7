package certificates

import (
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

func TestParse(t *testing.T) {
	clean := synth.NewKey(t, "site").PEM
	for _, tt := range []struct {
		name, text string
		count      int
		says       string
	}{
		{name: "clean", text: clean, count: 1},
		{name: "two", text: clean + clean, count: 2},
		{name: "from Windows", text: "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), count: 1},
		{name: "indented, with no last newline", text: "  " + strings.ReplaceAll(strings.TrimSpace(clean), "\n", " \n  "), count: 1},
		{name: "after a description", text: "subject=CN = site\n" + clean, count: 1},
		{name: "folded by YAML", text: strings.ReplaceAll(clean, "\n", " "), says: `after a "|"`},
		{name: "a file's name", text: "/etc/site.pem", says: "not a whole PEM certificate"},
		{name: "the second cut short", text: clean + clean[:100], says: "not a whole PEM certificate"},
		{name: "with its key", text: clean + strings.ReplaceAll(clean, "CERTIFICATE", "PRIVATE KEY"), says: "holds a PRIVATE KEY"},
		{name: "a line is missing", text: strings.Replace(clean, strings.Split(clean, "\n")[2]+"\n", "", 1), says: "damaged"},
	} {
		got, err := Parse(tt.text)
		if len(got) != tt.count || (err == nil) != (tt.says == "") || err != nil && !strings.Contains(err.Error(), tt.says) {
			t.Errorf("%s: got %d certificates, %v; want %d, %q", tt.name, len(got), err, tt.count, tt.says)
		}
	}
}

// An empty list would trust every module, so it must come with an error.
func FuzzParse(f *testing.F) {
	f.Add(synth.NewKey(f, "site").PEM)
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Parse(text); (err == nil) != (len(got) > 0) {
			t.Errorf("got %d certificates, %v", len(got), err)
		}
	})
}
