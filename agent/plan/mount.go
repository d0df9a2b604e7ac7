package plan

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/host"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

// Mount is a mount as a resource asks for it.
type Mount struct {
	Root string
	// Source has no servers until FSx has named them.
	Source  nid.Source
	Options mountopt.Options
	// DefaultContext is the SELinux label that the agent has added to Options, if it has.
	DefaultContext string
}

// MountOf returns a valid resource's mount, or its second, read-only one.
func MountOf(fs *v1.LustreFileSystem, readOnly bool, facts host.Facts) Mount {
	m := Mount{Root: fs.Root()}
	m.Source, _ = fs.MountSource()
	options := slices.Clone(fs.Spec.MountOptions)
	if readOnly {
		m.Root = host.StateDir + "/" + state.MountsDir + "/" + fs.Name
		options = append(slices.DeleteFunc(options, func(option string) bool { return option == "rw" }), "ro")
	}
	if facts.SELinuxContext != "" && !slices.ContainsFunc(options, func(option string) bool { return strings.Contains(option, "context=") }) {
		m.DefaultContext = facts.SELinuxContext
		options = append(options, "context="+m.DefaultContext)
	}
	m.Options, _ = mountopt.Parse(options)
	return m
}

// ResourceOptions returns the options without the label that the agent has added.
func (m Mount) ResourceOptions() mountopt.Options {
	if m.DefaultContext == "" {
		return m.Options
	}
	options, _ := mountopt.Parse(slices.DeleteFunc(m.Options.List(), func(option string) bool { return strings.HasPrefix(option, "context=") }))
	return options
}

// ReadOnly reports whether the mount is asked for with "ro".
func (m Mount) ReadOnly() bool {
	const msReadOnly = 1
	return m.Options.Flags()&msReadOnly != 0
}

// Presence says what has become of a recorded mount.
type Presence int

// The values of [Presence].
const (
	Absent Presence = iota
	Present
	// Covered means that something else has been mounted on top of it.
	Covered
)

// Find looks for a recorded mount in the table. While it is covered, the entry is the one on top.
func Find(record state.Mount, table mount.Table) (mount.Entry, Presence) {
	isOurs := func(e mount.Entry) bool {
		return e.Path == record.Path && e.IsLustre() && (record.ID == 0 || e.ID == record.ID) && SameSource(record.Device, e)
	}
	switch top, _ := table.At(record.Path); {
	case isOurs(top):
		return top, Present
	case slices.ContainsFunc(table, isOurs):
		return top, Covered
	}
	return mount.Entry{}, Absent
}

// SameSource reports whether a mount shows the same directory of the same file system as a source.
// One server in common is enough: failover lists differ between fstab and a resource without naming another file system.
func SameSource(source string, entry mount.Entry) bool {
	if source == entry.Source {
		return true
	}
	wanted, wantedErr := nid.ParseSource(source)
	found, foundErr := nid.ParseSource(entry.Source)
	return wantedErr == nil && foundErr == nil && wanted.FSName == found.FSName && wanted.Subdirectory == found.Subdirectory &&
		slices.ContainsFunc(found.NIDs(), func(id nid.NID) bool { return slices.Contains(wanted.NIDs(), id) })
}

// Change says why a mount that the agent made no longer suits its resource, or returns "".
// A mount that only lacks the agent's own label still suits it: a new agent is no reason to unmount.
func Change(record state.Mount, wanted Mount, path string) string {
	switch {
	case path != "" && path != record.Path:
		return "mountRoot is now " + wanted.Root
	case len(wanted.Source.Servers) > 0 && wanted.Source.String() != record.Source:
		return "the source is now " + wanted.Source.String()
	case !slices.Equal(wanted.Options.List(), record.Options) && !slices.Equal(wanted.ResourceOptions().List(), record.Options):
		return fmt.Sprintf("the options are now [%s]", strings.Join(wanted.Options.List(), ","))
	}
	return ""
}

// SameData reports whether a recorded mount holds the files that a resource names, whatever else has changed.
func SameData(record state.Mount, wanted Mount) bool {
	if record.Source == wanted.Source.String() {
		return true
	}
	old, err := nid.ParseSource(record.Source)
	return err == nil && old.FSName == wanted.Source.FSName && old.Subdirectory == wanted.Source.Subdirectory
}

// LiveFirst moves the first server that is not lost to the front. The kernel tries them in order, and waits long for each.
func LiveFirst(source nid.Source, answers func(nid.NID) bool) nid.Source {
	at := slices.IndexFunc(source.Servers, func(server []nid.NID) bool { return slices.ContainsFunc(server, answers) })
	if at > 0 {
		source.Servers = slices.Concat(source.Servers[at:], source.Servers[:at])
	}
	return source
}

// Foreign returns one entry for each Lustre mount that is not among ours, nor a bind of another.
func Foreign(table mount.Table, ours []mount.Entry) []mount.Entry {
	var foreign []mount.Entry
	known := slices.Clone(ours)
	for _, entry := range table {
		if !entry.IsLustre() || len(foreign) == v1.MaxFileSystems {
			continue
		}
		if !slices.ContainsFunc(known, func(k mount.Entry) bool { return k.ID == entry.ID || mount.MayShareSuperblock(k, entry) }) {
			foreign, known = append(foreign, entry), append(known, entry)
		}
	}
	return foreign
}
