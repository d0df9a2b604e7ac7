package lustre

import "github.com/lustre-agent/lustre-agent/agent/snapshot"

// Setting is a tunable by lctl's name, such as osc.*.max_rpcs_in_flight.
type Setting struct {
	Name, Value string
	// Applied says that the value was written before, so one that cannot be read back is not written again.
	Applied bool
	// Last is the value that was last written under this name. A file that holds it does not show its earlier value.
	Last string `json:",omitempty"`
	// Restore gives each file its earlier value. Value is then for the files whose own is not known, and may be empty.
	Restore bool `json:",omitempty"`
	// FromServer has the value written to each file once, so that a later change by hand stays.
	FromServer bool `json:",omitempty"`
}

// Tuning asks for settings on one mount's devices or, with no mount, for those that hold for the whole node.
type Tuning struct {
	Mount    Mount
	Settings []Setting
	// Files is what the outcomes of earlier calls had to remember.
	Files TunedFiles `json:",omitempty"`
	// CheckOnly compares and writes nothing.
	CheckOnly bool
}

// Outcome is what became of a setting.
type Outcome struct {
	Name    string
	State   snapshot.TunableState
	Message string
	// Changed says that a value was replaced, and Replaced what the first such was.
	Changed  bool
	Replaced string
	// Found is set only by CheckOnly. It is the first value that differs, which a write would replace.
	Found string `json:",omitempty"`
	// Files is what to remember of the files that the setting governs. As a pointer it keeps outcomes comparable.
	Files *TunedFiles `json:",omitempty"`
}

// TunedFiles is keyed by a file's path below Lustre's trees, without the superblock's ID.
type TunedFiles map[string]TunedFile

// TunedFile is what the agent remembers of one file.
type TunedFile struct {
	// Earlier is the value to put back when no resource sets the file any more.
	Earlier string `json:"earlier,omitempty"`
	// Pushed is the value from a server that the file has been given. Refusal says why it did not take that.
	Pushed  string `json:"pushed,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}
