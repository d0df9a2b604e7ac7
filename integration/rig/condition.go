package rig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// Condition is something to be true of a node.
type Condition struct {
	Text  string
	Holds func(*snapshot.Node) bool
}

// Conditions of the whole node.
var (
	Settled  = Condition{"settled", func(n *snapshot.Node) bool { return n.Settled }}
	Ready    = Condition{"ready", func(n *snapshot.Node) bool { return n.Ready }}
	NotReady = Condition{"not ready", func(n *snapshot.Node) bool { return !n.Ready }}
)

// FileSystem holds if the node lists the file system, and holds is true of it.
func FileSystem(name, text string, holds func(*snapshot.FileSystem) bool) Condition {
	return Condition{name + " " + text, func(n *snapshot.Node) bool {
		fs := n.FileSystem(name)
		return fs != nil && holds(fs)
	}}
}

// Working holds if a file system is mounted and ready.
func Working(name string) Condition {
	return FileSystem(name, "working", func(fs *snapshot.FileSystem) bool { return fs.Ready && fs.Mounted })
}

// Failing holds if a file system is not ready, for one of these reasons.
func Failing(name string, reasons ...snapshot.Reason) Condition {
	return FileSystem(name, fmt.Sprint("failing with ", reasons), func(fs *snapshot.FileSystem) bool {
		return !fs.Ready && slices.Contains(reasons, fs.Reason)
	})
}

// Degraded holds if a file system is ready, with this impairment.
func Degraded(name string, reason snapshot.Reason) Condition {
	return FileSystem(name, "degraded by "+string(reason), func(fs *snapshot.FileSystem) bool {
		return fs.Ready && slices.ContainsFunc(fs.Degraded, func(i snapshot.Impairment) bool { return i.Reason == reason })
	})
}

// Unmounted holds if a file system is listed and not mounted.
func Unmounted(name string) Condition {
	return FileSystem(name, "unmounted", func(fs *snapshot.FileSystem) bool { return !fs.Mounted })
}

// Gone holds if the node no longer lists a file system.
func Gone(name string) Condition {
	return Condition{name + " gone", func(n *snapshot.Node) bool { return n.FileSystem(name) == nil }}
}

// LNet holds if LNet has one of these reasons.
func LNet(reasons ...snapshot.Reason) Condition {
	return Condition{fmt.Sprint("LNet ", reasons), func(n *snapshot.Node) bool { return slices.Contains(reasons, n.LNet.Reason) }}
}

// Says holds if the text is in [Describe]: in a message, a next step or a problem.
func Says(text string) Condition {
	return Condition{fmt.Sprintf("saying %q", text), func(n *snapshot.Node) bool { return strings.Contains(Describe(n), text) }}
}

func check(state *snapshot.Node, conditions []Condition) error {
	for _, condition := range conditions {
		if !condition.Holds(state) {
			return fmt.Errorf("want %s; the node has:\n%s", condition.Text, Describe(state))
		}
	}
	return nil
}

// Describe gives a line for each stage, file system and problem.
func Describe(n *snapshot.Node) string {
	var text strings.Builder
	line := func(name string, v snapshot.Verdict) {
		fmt.Fprintf(&text, "%s: ready=%t %s: %s", name, v.Ready, v.Reason, v.Message)
		if v.Next != "" {
			fmt.Fprintf(&text, "; next: %s", v.Next)
		}
		for _, impairment := range v.Degraded {
			fmt.Fprintf(&text, "; %s: %s", impairment.Reason, impairment.Message)
		}
		text.WriteByte('\n')
	}
	line("modules", n.Modules.Verdict)
	line("lnet", n.LNet.Verdict)
	for _, fs := range slices.Concat(n.FileSystems, n.Foreign) {
		line(fs.Name, fs.Verdict)
	}
	for _, problem := range n.Problems {
		fmt.Fprintln(&text, "problem:", problem)
	}
	return text.String()
}
