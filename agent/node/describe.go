package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/health"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/plan"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func (l *loop) describeMounts(node *snapshot.Node) {
	for _, m := range l.sortedMounts() {
		switch {
		case m.foreign:
			node.Foreign = append(node.Foreign, l.describe(m))
		case !m.readOnly:
			node.FileSystems = append(node.FileSystems, l.describe(m))
		}
	}
	for name, cause := range l.accepted.Refused {
		if node.FileSystem(name) == nil {
			node.FileSystems = append(node.FileSystems, snapshot.FileSystem{
				Name: name, Verdict: health.Fault(snapshot.InvalidConfig, cause, "correct the resource; lustre-agent validate checks it"),
				Options: []string{}, Servers: []snapshot.Server{}, Targets: []snapshot.Target{}, Tunables: []snapshot.Tunable{},
			})
		}
	}
	slices.SortFunc(node.FileSystems, func(a, b snapshot.FileSystem) int { return strings.Compare(a.Name, b.Name) })
	node.Mounts = health.Overall(node.FileSystems)
	if len(node.BlockedTasks) > 0 {
		node.Mounts = degrade(node.Mounts, snapshot.TasksBlocked, "blocked in Lustre: "+health.Tasks(node.BlockedTasks))
	}
	if complaint := l.tuning.complaint(); complaint != "" {
		node.Mounts = degrade(node.Mounts, snapshot.TunableNotApplied, complaint)
	}
}

// snatAdvice is for FSx, which takes connections only from the source ports that LNet chooses.
const snatAdvice = "; on EKS, add the servers' range to AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS if it lies outside this node's VPC"

func isFSx(m *attachment) bool {
	return m.resource.Spec.FSx != nil || slices.ContainsFunc(m.asked.Source.NIDs(), func(id nid.NID) bool { return strings.Contains(id.Host, ".fsx.") })
}

func (l *loop) describe(m *attachment) snapshot.FileSystem {
	w := m.watch
	fs := snapshot.FileSystem{
		Name: m.name, Verdict: m.verdict, Source: m.record.Source, MountRoot: cmp.Or(m.asked.Root, m.record.Path), Path: m.place.Path,
		Options: orEmpty(m.entry.Options), Required: m.required(), Removing: m.leaving() && !m.foreign,
		Mounted: m.presence == plan.Present, Holders: m.holders, Servers: []snapshot.Server{},
		ServerVersion: w.client.ServerVersion, Targets: orEmpty(w.judgement.Targets), Tunables: orEmpty(w.tuning.report),
		Capacity: w.space.capacity, IO: w.client.IO, Counters: m.counters,
	}
	if fs.Reason == "" {
		fs.Verdict = pending("not looked at yet")
	}
	if fs.Mounted {
		fs.Path, fs.Adopted = m.record.Path, !m.record.Owned
	}
	if m.resource != nil {
		fs.OnDemand, fs.Maintenance = m.resource.Spec.OnDemand, m.resource.Spec.Maintenance
		if len(m.asked.Source.Servers) > 0 {
			fs.Source = m.asked.Source.String()
		}
		if fsx, zone := m.resource.Status.FSx, l.accepted.Zone; fsx != nil && fsx.AvailabilityZone != "" && zone != "" && zone != fsx.AvailabilityZone {
			fs.Message += fmt.Sprintf("; the file system is in %s and this node in %s, which costs latency and transfer fees", fsx.AvailabilityZone, zone)
		}
		if fs.Reason == snapshot.ServerUnreachable && isFSx(m) {
			fs.Next += snatAdvice
		}
	}
	switch twin := l.mounts[m.key+readOnlySuffix]; {
	case fs.Ready && m.entry.ReadOnly:
		fs.ReadOnlyPath = fs.Path
	case twin != nil && twin.verdict.Ready:
		fs.ReadOnlyPath = twin.record.Path
	case twin != nil && twin.wanted && fs.Ready && twin.verdict.Reason != snapshot.Mounting:
		fs.Verdict = degrade(fs.Verdict, twin.verdict.Reason, "its read-only mount: "+twin.verdict.Message)
	}
	for _, use := range m.uses {
		fs.Pods = append(fs.Pods, use.Pod)
	}
	slices.Sort(fs.Pods)
	fs.Pods = slices.Compact(fs.Pods)
	for id := range maps.Keys(l.serversOf(m)) {
		if s := l.servers[id]; s != nil {
			fs.Servers = append(fs.Servers, snapshot.Server{NID: id.String(), Answers: !s.Lost && !s.Heard.IsZero(), Port: string(s.Port)})
		}
	}
	slices.SortFunc(fs.Servers, func(a, b snapshot.Server) int { return strings.Compare(a.NID, b.NID) })
	return fs
}
