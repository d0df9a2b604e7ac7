package compatibility

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const nodeConfig = "testdata/node.yaml"

func TestNodeIsTakenOver(t *testing.T) {
	eachHandOver(t, func(t *testing.T, writer, reader version) {
		lab.Check(t, takeOverNode(t, reader, setUpNode(t, writer)))
	})
}

func TestUnreadableNodeRecordIsFound(t *testing.T) {
	now := today(t)
	for _, tt := range []struct{ file, old, replacement, want string }{
		{"state/state.json", `"version":1`, `"version":2`, "has format 2"},
		{"state/state.json", `"fileSystems"`, `"renamed"`, "want scratch ready"},
		{"state/state.json", `"guards"`, `"renamed"`, "/mnt/lustre/scratch:"},
		{"run/boot.json", `"modules"`, `"renamed"`, "libcfs"},
		{"run/boot.json", `"owned"`, `"renamed"`, "teardown"},
	} {
		dir := setUpNode(t, now)
		replaceIn(t, filepath.Join(dir, tt.file), tt.old, tt.replacement)
		if err := takeOverNode(t, now, dir); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("with %s for %s in %s, got %v; want %q", tt.replacement, tt.old, tt.file, err, tt.want)
		}
	}
}

// setUpNode has a version's agent mount a file system on a new simulated node, and returns the node's directory.
func setUpNode(t *testing.T, v version) string {
	dir := t.TempDir()
	_, err := output(exec.Command(v.agent(t), "apply", "--config", nodeConfig, "--simulate-dir", dir))
	lab.Check(t, err)
	return dir
}

// takeOverNode gives an agent no configuration. Only the records can tell it what is wanted, and what is its to undo.
func takeOverNode(t *testing.T, v version, dir string) error {
	// The exit code says only whether the node is ready, and so does the output.
	out, _ := exec.Command(v.agent(t), "status", "--output=json", "--simulate-dir", dir).Output()
	var status snapshot.Node
	lab.Check(t, json.Unmarshal(out, &status))
	if scratch := status.FileSystem("scratch"); scratch == nil || !scratch.Ready || len(status.Problems) > 0 {
		return fmt.Errorf("want scratch ready, and no problems: %s", out)
	}
	if _, err := output(exec.Command(v.agent(t), "teardown", "--simulate-dir", dir)); err != nil {
		return err
	}
	left := world(t, dir)
	if len(left.Mounts)+len(left.Directories)+len(left.Interfaces)+len(left.Modules) > 0 {
		return fmt.Errorf("teardown left the mounts %v, the directories %v, the interfaces %v and the modules %v",
			left.Mounts, left.Directories, left.Interfaces, left.Modules)
	}
	return nil
}

// world returns the kernel and the disk of a simulated node.
func world(t *testing.T, dir string) (state sim.State) {
	node, err := sim.Open(dir)
	lab.Check(t, err)
	lab.Check(t, node.Change(func(s *sim.State) { state = *s }))
	return state
}

func TestJSONOutputKeepsItsFields(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, now version) {
		reportBreaks(t, outputFacts(t, release).lostIn(outputFacts(t, now)))
	})
}

// outputFacts holds the type of each field that the commands print about a healthy node.
func outputFacts(t *testing.T, v version) facts {
	found := facts{}
	node := "--simulate-dir=" + t.TempDir()
	for _, args := range [][]string{
		{"version"},
		{"validate", nodeConfig},
		{"apply", "--config", nodeConfig, node},
		{"status", node},
		{"doctor", node},
		{"teardown", node},
	} {
		out, err := output(exec.Command(v.agent(t), append(args, "--output=json")...))
		lab.Check(t, err)
		found.addFields("JSON of "+args[0]+" ", decode(t, out))
	}
	return found
}

func (f facts) addFields(path string, value any) {
	switch value := value.(type) {
	case nil:
		// A null promises no type.
		return
	case object:
		for key, inner := range value {
			f.addFields(path+"."+key, inner)
		}
	case []any:
		for _, inner := range value {
			f.addFields(path+"[]", inner)
		}
	}
	f[path] = fmt.Sprintf("%T", value)
}

func TestChangedJSONFieldsAreFound(t *testing.T) {
	was, now := facts{}, facts{}
	was.addFields("", decode(t, `{"ready": true, "steps": [{"name": "a", "seconds": 1}]}`))
	now.addFields("", decode(t, `{"ready": "yes", "steps": [{"name": "b", "took": 1}]}`))
	want := []string{".ready: changed from 'bool' to 'string'", ".steps[].seconds: removed"}
	if got := was.lostIn(now); !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}
