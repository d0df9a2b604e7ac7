// Package tunable says which of lctl's settings the agent never writes.
// The node, the simulated node, validate and import all ask it, so they agree.
package tunable

import (
	"fmt"
	"slices"
	"strings"
)

// unwritten are the files that do something when written, or that name a file or program outside Lustre's trees.
var unwritten = []string{
	"active", "import", "ping", "idle_connect", "force_lbug", "sepol", "pcc",
	"debug_marker", "debug_path", "daemon_file", "dump_kernel", "dump_namespaces", "dump_page_cache",
}

// Check returns why a setting is never written, or nil. The name is lctl's, or only its last part.
func Check(name, value string) error {
	file := name[strings.LastIndexByte(name, '.')+1:]
	switch {
	case slices.Contains(unwritten, file), strings.Contains(file, "upcall"),
		strings.HasPrefix(file, "fail_"), strings.HasSuffix(file, "stats"):
		return fmt.Errorf("%s is an action or names something outside Lustre, so the agent does not write it", file)
	case strings.TrimSpace(value) == "clear":
		return fmt.Errorf("%s=clear is an action, so the agent does not write it", file)
	}
	return nil
}

// CheckFromServer is [Check] for a setting from "lctl set_param -P". That is written only once, so it may be active.
func CheckFromServer(name, value string) error {
	if name == "active" || strings.HasSuffix(name, ".active") {
		return nil
	}
	return Check(name, value)
}
