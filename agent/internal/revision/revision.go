// Package revision names a version of a file system's spec, so that a node can say which one it gives to new pods.
package revision

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// Of returns a short digest of the fields that decide how a node mounts the file system.
// Other edits, such as a new namespace, leave it as it is, so they do not make every node write a new report.
func Of(fs *v1.LustreFileSystem) string {
	source, _ := fs.MountSource() // A source that is not known yet counts as an empty one.
	fields := struct {
		Source      string
		Root        string
		Options     []string          `json:",omitempty"`
		Tunables    map[string]string `json:",omitempty"`
		Maintenance bool
	}{source.String(), fs.Root(), fs.Spec.MountOptions, fs.Spec.Tunables, fs.Spec.Maintenance}
	encoded, _ := json.Marshal(fields) // Strings always encode.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:4])
}
