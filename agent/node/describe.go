package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/internal/decide"
	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/internal/monitor"
	"github.com/lustre-agent/lustre-agent/agent/internal/mountfsm"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// snatAdvice is for FSx, which takes connections only from the source ports that LNet chooses.
const snatAdvice = "; on EKS, add the servers' range to AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS if it lies outside this node's VPC"

// describeFileSystems returns the snapshot's entry for each resource, in the order of their names.
func describeFileSystems(e *env, f *fileSystems) []snapshot.FileSystem {
	list := make([]snapshot.FileSystem, 0, len(f.groups))
	for _, g := range f.groups {
		if g.id.ReadOnly {
			continue
		}
		fs := describeGroup(e, g)
		if readOnly := f.find(ledger.Group{Name: g.id.Name, ReadOnly: true}); readOnly != nil {
			addReadOnlyGroup(e, &fs, readOnly)
		}
		list = append(list, fs)
	}
	refused := e.config.accepted.Refused
	for name := range refused {
		if f.find(ledger.Group{Name: name}) == nil {
			fs := describeMount(e, mount.Entry{}, monitor.Health{}, nil)
			fs.Name = name
			fs.Verdict = health.Fault(snapshot.InvalidConfig, refused[name], "correct the resource; lustre-agent validate checks it")
			list = append(list, fs)
		}
	}
	slices.SortFunc(list, func(a, b snapshot.FileSystem) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func describeForeign(e *env, entries []mount.Entry) []snapshot.FileSystem {
	list := make([]snapshot.FileSystem, 0, len(entries))
	for _, entry := range entries {
		found := e.monitor.Health(foreignKey(entry))
		fs := describeMount(e, entry, found, e.monitor.ServersOf(foreignKey(entry), e.stack.LNet))
		fs.Name, fs.MountRoot, fs.Path = entry.Path, entry.Path, entry.Path
		fs.Verdict = found.Verdict
		fs.Source = entry.Source
		fs.Mounted, fs.Adopted, fs.Connected = true, true, true
		fs.Counters = found.Counters
		if fs.Ready && entry.ReadOnly {
			fs.ReadOnlyPath = entry.Path
		}
		list = append(list, fs)
	}
	slices.SortFunc(list, func(a, b snapshot.FileSystem) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// describeMount fills in what the kernel and the monitor say of a mount.
func describeMount(e *env, entry mount.Entry, found monitor.Health, servers []nid.NID) snapshot.FileSystem {
	fs := snapshot.FileSystem{
		Options:       orEmpty(entry.Options),
		Servers:       make([]snapshot.Server, 0, len(servers)),
		ServerVersion: found.Client.ServerVersion,
		Targets:       orEmpty(found.Targets),
		Tunables:      []snapshot.Tunable{},
		Capacity:      found.Capacity,
		IO:            found.Client.IO,
		Requests:      found.Requests,
	}
	for _, id := range servers {
		s := e.monitor.Servers()[id]
		fs.Servers = append(fs.Servers, snapshot.Server{NID: id.String(), Answers: !s.Lost && !s.Heard.IsZero(), Port: string(s.Port)})
	}
	slices.SortFunc(fs.Servers, func(a, b snapshot.Server) int { return strings.Compare(a.NID, b.NID) })
	fs.Servers = slices.Compact(fs.Servers)
	return fs
}

func describeGroup(e *env, g *group) snapshot.FileSystem {
	root, serving := g.root(), g.serving()
	servers := e.monitor.ServersOf(serving.watchKey(), e.stack.LNet)
	if !serving.Phase.InTable() {
		servers = slices.Concat(servers, g.access.Servers)
	}
	fs := describeMount(e, serving.Entry, serving.health, servers)
	fs.Name = g.id.Name
	fs.Verdict = g.verdict
	fs.Source = serving.Record.Source
	fs.MountRoot = cmp.Or(g.spec.Root, root.Record.Path)
	fs.Path = cmp.Or(root.Record.Path, root.directory.Place.Path)
	fs.Required = g.isRequired()
	fs.Removing = g.isDeleted()
	fs.Connected = g.isConnected(e)
	fs.Revision = g.revision
	fs.Updated = g.isUpdated()
	fs.Holders = g.holders
	fs.Pods = g.podNames
	fs.Tunables = orEmpty(serving.tuner.Report)
	fs.Counters = addCounters(e.monitor.Counters(g.id.Name), g.counters)
	if g.failedChange.Reason != "" {
		fs.FailedChange = new(g.failedChange)
	}
	if serving.Phase.InTable() && serving.Phase != mountfsm.Covered {
		fs.Mounted = true
		fs.Adopted = !serving.Record.Owned
		fs.Unmounting = serving.goal != mountfsm.Have && serving.Record.Owned
		fs.Instance = serving.Record.Instance.ID
		if serving != root {
			fs.VolumePath = serving.Record.Path
		}
		if fs.Ready && serving.Entry.ReadOnly {
			fs.ReadOnlyPath, fs.ReadOnlyInstance = serving.Record.Path, fs.Instance
		}
	}
	if g.resource != nil {
		addResource(e, &fs, g)
	}
	return fs
}

// addCounters adds a group's own counts to the monitor's.
func addCounters(counters, own snapshot.Counters) snapshot.Counters {
	counters.MountAttempts = own.MountAttempts
	counters.MountFailures = own.MountFailures
	counters.LastMountSeconds = own.LastMountSeconds
	counters.DriftCorrections = own.DriftCorrections
	return counters
}

func addResource(e *env, fs *snapshot.FileSystem, g *group) {
	fs.OnDemand = g.resource.Spec.OnDemand
	fs.Maintenance = g.resource.Spec.Maintenance
	// While an edit has not taken over, the source is still that of the mount that pods get.
	if len(g.spec.Source.Servers) > 0 && g.plan.Change == "" {
		fs.Source = g.spec.Source.String()
	}
	fsx, zone := g.resource.Status.FSx, e.config.accepted.Zone
	if fsx != nil && fsx.AvailabilityZone != "" && zone != "" && zone != fsx.AvailabilityZone {
		fs.Message += fmt.Sprintf("; the file system is in %s and this node in %s, which costs latency and transfer fees", fsx.AvailabilityZone, zone)
	}
	if fs.Reason == snapshot.ServerUnreachable && isFSx(g) {
		fs.Next += snatAdvice
	}
}

func isFSx(g *group) bool {
	hasFSxName := func(id nid.NID) bool { return strings.Contains(id.Host, ".fsx.") }
	return g.resource.Spec.FSx != nil || slices.ContainsFunc(g.spec.Source.NIDs(), hasFSxName)
}

// addReadOnlyGroup adds the mounts for read-only volumes to their file system's entry.
func addReadOnlyGroup(e *env, fs *snapshot.FileSystem, g *group) {
	serving := g.serving()
	fs.Connected = fs.Connected || g.isConnected(e)
	fs.Updated = fs.Updated && g.plan.Change == ""
	if fs.FailedChange == nil && g.failedChange.Reason != "" {
		fs.FailedChange = new(g.failedChange)
	}
	for _, holder := range g.holders {
		if !slices.Contains(fs.Holders, holder) {
			fs.Holders = append(slices.Clip(fs.Holders), holder)
		}
	}
	if !g.wanted && len(g.holders) > 0 && !fs.Mounted {
		fs.Message += "; its read-only mount" + g.obstacle()
	}
	switch {
	case fs.ReadOnlyPath != "" || !g.wanted:
	case g.verdict.Ready && serving.goal == mountfsm.Have:
		fs.ReadOnlyPath, fs.ReadOnlyInstance = serving.Record.Path, serving.Record.Instance.ID
	case fs.Ready && decide.IsFault(g.verdict):
		fs.Verdict = decide.Degrade(fs.Verdict, g.verdict.Reason, "its read-only mount: "+g.verdict.Message)
	}
	for _, impairment := range g.verdict.Degraded {
		isOfEdit := impairment.Reason == snapshot.RemountPending || impairment.Reason == snapshot.ChangeFailed
		isNew := !slices.ContainsFunc(fs.Degraded, func(known snapshot.Impairment) bool { return known.Reason == impairment.Reason })
		if isOfEdit && isNew {
			fs.Verdict = decide.Degrade(fs.Verdict, impairment.Reason, "its read-only mount: "+impairment.Message)
		}
	}
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
