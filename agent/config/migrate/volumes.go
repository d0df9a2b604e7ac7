package migrate

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

const (
	// mountParent exists, or can be made, on every node operating system.
	mountParent = "/mnt/lustre/"
	// maxNamespaces is the limit of one resource.
	maxNamespaces = 1024
)

// A converted volume has all of a spec but mountRoot and namespaces, and the mode of its claim.
type converted struct {
	*volume
	spec v1.FileSystemSpec
	mode accessMode
}

func (im *importer) convertVolumes() {
	grantedBy := map[claimKey]string{}
	for _, fs := range im.fileSystems {
		for _, claim := range fs.AllClaims() {
			grantedBy[claimKey{claim.Namespace, claim.Name}] = fs.Name
		}
	}
	var volumes []converted
	for _, v := range im.cluster.volumes {
		if c, ok := im.convertVolume(v, grantedBy); ok {
			volumes = append(volumes, c)
			grantedBy[v.claim] = v.name
		}
	}

	room := v1.MaxFileSystems - len(im.fileSystems)
	mounts := shareMounts(volumes, false)
	if len(mounts) > room {
		if mounts = shareMounts(volumes, true); len(mounts) > room {
			im.failf(place{}, "the volumes need more than %d resources, the limit for a node, "+
				"since a resource gives a namespace one claim for each mode; import fewer", v1.MaxFileSystems)
			return
		}
		im.notef(place{}, "a resource for each subdirectory would be more than %d, so the resources mount whole file systems, "+
			"and confine each namespace to its subdirectory", v1.MaxFileSystems)
	}
	for _, m := range mounts {
		fs := newFileSystem(m.first.at, m.spec)
		fs.Name = im.freeName(m.first.name)
		if claim := m.first.claim; m.first.isDynamic && claim != (claimKey{}) {
			fs.Name = im.freeName(claim.name, claim.namespace+"-"+claim.name)
		} else if fs.Name != m.first.name {
			im.noteNewName(fs)
		}
		fs.Spec.MountRoot = mountParent + fs.Name
		im.add(fs)
	}
}

// convertVolume is false if the volume is left out, or has a fault.
func (im *importer) convertVolume(v *volume, grantedBy map[claimKey]string) (converted, bool) {
	im.warnOfDeletion(v)
	im.cluster.resolveClaim(v)
	hasClaim := v.claim != claimKey{}
	spec, err := drivers[v.driverName].source(v)
	v.checkLeftovers(im.IgnoredAnnotations)
	if owner, ok := grantedBy[v.claim]; ok && hasClaim {
		v.leaveOutf("its claim %q is already given by %s", v.claim.String(), owner)
	}
	if len(v.obstacles) > 0 {
		im.notef(v.at, "left out; %.1000s", strings.Join(v.obstacles, "; "))
		return converted{}, false
	}
	if err != nil {
		im.failf(v.at, "spec.csi: %v", err)
		return converted{}, false
	}

	// As under the old driver, no node's readiness depends on it. Only a mounted file system has a label to steer pods by.
	spec.NodeSelector = v.selector
	spec.OnDemand = v.selector == nil
	if !spec.OnDemand {
		spec.Required = new(false)
	}
	if v.isCSIReadOnly {
		v.options = append(v.options, "ro")
	}
	if !im.setMountOptions(v.at, &spec, v.options) {
		return converted{}, false
	}
	c := converted{volume: v, spec: spec}
	if hasClaim {
		c.mode = im.cluster.statedMode(v)
		if c.mode != corev1.ReadOnlyMany && slices.Contains(spec.MountOptions, "ro") {
			v.remarkf("its claim becomes ReadOnlyMany in place of %s, since the volume is mounted read-only", c.mode)
			c.mode = corev1.ReadOnlyMany
		}
	}
	for _, remark := range v.remarks {
		im.notef(v.at, "%s", remark)
	}
	return c, true
}

func (im *importer) warnOfDeletion(v *volume) {
	switch {
	case v.reclaimPolicy == corev1.PersistentVolumeReclaimRetain && v.isDynamic:
		im.notef(v.at, "it is dynamic, so keep its reclaim policy at Retain: with Delete, deleting the old claim destroys the file system")
	case v.reclaimPolicy == corev1.PersistentVolumeReclaimDelete || v.isDynamic:
		im.notef(v.at, `deleting the old claim DESTROYS the file system unless the reclaim policy is first set to Retain: `+
			`kubectl patch pv %q -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, v.name)
	}
}

// A sharedMount is a resource for the volumes that mount the same thing in the same way.
type sharedMount struct {
	first *volume
	spec  v1.FileSystemSpec
}

// shareMounts gives up once there are more mounts than a node takes.
// With atRoot, a volume's subdirectory confines its namespace, and is no longer what the node mounts.
func shareMounts(volumes []converted, atRoot bool) []*sharedMount {
	var mounts []*sharedMount
	alike := map[string][]*sharedMount{}
	for _, c := range volumes {
		var subdirectory string
		if atRoot {
			subdirectory, c.spec.Subdirectory = c.spec.Subdirectory, ""
		}
		encoded, _ := json.Marshal(c.spec) // A spec holds nothing that JSON cannot.
		key := string(encoded)
		i := slices.IndexFunc(alike[key], func(m *sharedMount) bool { return m.hasRoom(c, subdirectory) })
		if i < 0 {
			m := &sharedMount{first: c.volume, spec: c.spec}
			i = len(alike[key])
			alike[key] = append(alike[key], m)
			if mounts = append(mounts, m); len(mounts) > v1.MaxFileSystems {
				break
			}
		}
		if c.claim != (claimKey{}) {
			alike[key][i].grant(c, subdirectory)
		}
	}
	return mounts
}

func (m *sharedMount) hasRoom(c converted, subdirectory string) bool {
	access, listed := m.spec.Namespaces[c.claim.namespace]
	if !listed {
		return len(m.spec.Namespaces) < maxNamespaces
	}
	return access.Subdirectory == subdirectory && !slices.Contains(access.Modes, c.mode)
}

func (m *sharedMount) grant(c converted, subdirectory string) {
	if m.spec.Namespaces == nil {
		m.spec.Namespaces = map[string]v1.NamespaceAccess{}
	}
	access := m.spec.Namespaces[c.claim.namespace]
	if len(access.Modes) == 0 {
		access.ClaimName = c.claim.name
	} else {
		first := access.Modes[0]
		names := map[accessMode]string{first: cmp.Or(access.ClaimName, access.ClaimNames[first]), c.mode: c.claim.name}
		maps.Copy(names, access.ClaimNames)
		access.ClaimName, access.ClaimNames = "", names
	}
	access.Modes = append(access.Modes, c.mode)
	access.Subdirectory = subdirectory
	m.spec.Namespaces[c.claim.namespace] = access
}
