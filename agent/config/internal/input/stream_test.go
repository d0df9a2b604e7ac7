package input

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// streamed returns a line for each object, with its place.
func streamed(text string, largestPiece int) ([]string, error) {
	var objects []string
	errs := stream("f", text, largestPiece, func(o Object) {
		objects = append(objects, fmt.Sprintf("%d %s %s %s %q", o.Root.Line, o.APIVersion, o.Kind, o.Name, Scalar(o.Root, "data")))
	})
	return objects, errs.Err()
}

// A List gives the same objects, on the same lines, whether it is parsed whole or one item at a time.
func TestAListInPiecesIsTheWholeList(t *testing.T) {
	const largestPiece = 400
	awkward := []string{"", "a", "- b\n- c\n", "items:\n- d", "\"],[{", "---\n", "# e\n\n\nf", "é\\"}
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(30, 40).Draw(t, "count")
		var items []map[string]any
		for i := range count {
			item := map[string]any{"metadata": map[string]any{"name": fmt.Sprint("o", i)}, "data": rapid.SampledFrom(awkward).Draw(t, "data")}
			if rapid.Bool().Draw(t, "typed") {
				item["apiVersion"], item["kind"] = "v1", "Secret"
			}
			items = append(items, item)
		}
		list := rapid.SampledFrom([]any{items, map[string]any{"apiVersion": "v1", "items": items, "kind": "ConfigMapList"}}).Draw(t, "list")
		block, _ := yaml.Marshal(list)
		compact, _ := json.Marshal(list)
		indented, _ := json.MarshalIndent(list, "", "    ")
		text := rapid.SampledFrom([]string{"", "# saved\n\n", "---\n", "kind: First\n---\n"}).Draw(t, "start") +
			rapid.SampledFrom([]string{
				string(block), strings.ReplaceAll(string(block), "\n- ", "\n# next\n- "), string(compact), string(indented),
			}).Draw(t, "format")
		whole, wholeErr := streamed(text, len(text))
		pieces, err := streamed(text, largestPiece)
		if wholeErr != nil || err != nil || len(whole) < count || !slices.Equal(pieces, whole) {
			t.Fatalf("%s\nin pieces: %q, %v\nwhole: %q, %v", text, pieces, err, whole, wholeErr)
		}
	})
}

var (
	blockItems = strings.Repeat("- kind: Pod\n", 10)
	jsonItems  = strings.Repeat("{\"kind\": \"Pod\"},\n", 9) + `{"kind": "Pod"}`
)

var largeLists = []struct{ name, in, refusal string }{
	{name: "indented", in: "kind: List\nitems: # all\n" + strings.ReplaceAll(blockItems, "- ", "  - ")},
	{name: "cut off before its kind", in: "items:\n" + blockItems, refusal: "check that the file is complete"},
	{name: "JSON that is cut off", in: `{"items": [` + jsonItems, refusal: "check that it is complete"},
	{name: "a bad item", in: "kind: List\nitems:\n" + blockItems + "- {a\n", refusal: "not valid YAML"},
	{name: "joined", in: "items:\n" + blockItems + "kind: List\nitems: []\n", refusal: "items is set twice"},
	{name: "joined JSON", in: `{"kind": "List", "items": [` + jsonItems + "]}\n{}", refusal: "not valid YAML"},
	{name: "one large object", in: "kind: List\nitems:\n- a: " + strings.Repeat("b", 100), refusal: "f:3: what starts here is larger"},
}

func TestLargeLists(t *testing.T) {
	for _, tt := range largeLists {
		t.Run(tt.name, func(t *testing.T) {
			objects, err := streamed(tt.in, 64)
			if tt.refusal == "" && (err != nil || len(objects) != 10) || !strings.Contains(fmt.Sprint(err), tt.refusal) {
				t.Errorf("%d objects, and the error %v; want %q", len(objects), err, tt.refusal)
			}
		})
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dump")
	if err := os.WriteFile(path, []byte("1234"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadFile(path, 4); err != nil || len(data) != 4 {
		t.Errorf("at the limit: %q, %v", data, err)
	}
	if _, err := ReadFile(path, 3); err == nil {
		t.Error("past the limit there is no error")
	}
}

// What is read in pieces with no error, and can be read whole, has lost no object.
func FuzzStream(f *testing.F) {
	for _, tt := range largeLists {
		f.Add(tt.in)
	}
	f.Add(`{"kind": "List", "items": [` + jsonItems + "]}")
	f.Fuzz(func(t *testing.T, text string) {
		pieces, err := streamed(text, 64)
		whole, wholeErr := streamed(text, len(text))
		if err == nil && wholeErr == nil && len(pieces) != len(whole) {
			t.Errorf("in pieces: %q; whole: %q", pieces, whole)
		}
	})
}
