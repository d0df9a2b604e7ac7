package lustre

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// kindFiles gives each kind of target its device type and the prefix of its files.
var kindFiles = map[snapshot.TargetKind]struct{ device, prefix string }{
	snapshot.MGS: {"mgc", "mgs"},
	snapshot.MDT: {"mdc", "mds"},
	snapshot.OST: {"osc", "ost"},
}

// parseDevice takes apart a name such as testfs-OST0001-osc-ffff8880. The file system's name may hold dashes.
func parseDevice(name string) (instance Instance, target Import, ok bool) {
	parts := strings.Split(name, "-")
	if len(parts) < 4 {
		return instance, target, false
	}
	last := len(parts) - 1
	label := parts[last-2]
	if len(label) != len("OST0000") {
		return instance, target, false
	}
	kind := snapshot.TargetKind(label[:3])
	index, err := strconv.ParseUint(label[3:], 16, 16)
	if files, known := kindFiles[kind]; err != nil || !known || files.device != parts[last-1] || strings.HasPrefix(parts[last], "MDT") {
		return instance, target, false
	}
	instance = Instance{FSName: strings.Join(parts[:last-2], "-"), ID: parts[last]}
	return instance, Import{Target: instance.FSName + "-" + label, Kind: kind, Index: uint32(index)}, true
}

// dir returns the directory of the device that connects a mount to a target, with a slash at its end.
func (m Mount) dir(target Import) string {
	device := kindFiles[target.Kind].device
	if target.Kind == snapshot.MGS {
		return device + "/MGC" + m.MGS + "/"
	}
	return fmt.Sprintf("%s/%s-%s-%s/", device, target.Target, device, m.Instance.ID)
}

// instances goes by the metadata devices, which appear before a mount has finished.
func (t tree) instances() []Instance {
	var instances []Instance
	for _, name := range t.devices("mdc") {
		if instance, _, ok := parseDevice(name); ok && !slices.Contains(instances, instance) {
			instances = append(instances, instance)
		}
	}
	return instances
}

func (t tree) targets(instance Instance) []Import {
	var targets []Import
	for _, name := range append(t.devices("mdc"), t.devices("osc")...) {
		if owner, target, ok := parseDevice(name); ok && owner == instance {
			targets = append(targets, target)
		}
	}
	return targets
}
