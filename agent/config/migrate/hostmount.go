package migrate

import (
	"path"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// A hostMount is a Lustre mount of fstab, a unit or a script.
type hostMount struct {
	at                   place
	device, root, fsType string
	options              []string
}

func isLustreType(fsType string) bool { return fsType == "lustre" || fsType == "lustre_tgt" }

func isNFSType(fsType string) bool { return fsType == "nfs" || fsType == "nfs4" || fsType == "efs" }

// isTarget recognizes a block device, a label, and a ZFS dataset.
func (m hostMount) isTarget() bool {
	device := m.device
	return m.fsType == "lustre_tgt" || strings.HasPrefix(device, "/") ||
		strings.Contains(device, "=") && !strings.Contains(device, ":/") ||
		strings.Contains(device, "/") && !strings.ContainsAny(device, "@:") && !isDigits.MatchString(device[:1])
}

// addHostMount returns the new file system, or nil if the mount was left out or has a fault.
func (im *importer) addHostMount(m hostMount) *fileSystem {
	if m.isTarget() {
		im.notef(m.at, "left out %s: it is a server's target, and the agent mounts only clients", m.device)
		return nil
	}
	spec, err := parseSpec(m.device)
	if err != nil {
		im.failf(m.at, "source: %v", err)
		return nil
	}
	if err := v1.CheckMountRoot(m.root); err != nil {
		im.failf(m.at, "mount point: %v", err)
		return nil
	}
	spec.MountRoot = path.Clean(m.root)
	if !im.setMountOptions(m.at, &spec, im.setRequired(m, &spec)) {
		return nil
	}
	for _, other := range im.fileSystems {
		if reflect.DeepEqual(spec, other.Spec) {
			im.notef(m.at, "left out %q: it repeats the mount at %s", spec.MountRoot, other.from)
			return nil
		}
	}
	fs := newFileSystem(m.at, spec)
	fs.Name = im.freeName(path.Base(spec.MountRoot), spec.MountRoot)
	im.add(fs)
	return fs
}

// setRequired keeps a mount optional if a host boots without it. It returns the options that it did not convert.
func (im *importer) setRequired(m hostMount, spec *v1.FileSystemSpec) []string {
	noauto := slices.Contains(m.options, "noauto")
	if noauto || slices.Contains(m.options, "nofail") {
		spec.Required = new(false)
	}
	switch {
	case slices.Contains(m.options, "x-systemd.automount"):
		im.noteAutomount(m.at, spec)
	case noauto:
		im.notef(m.at, "%s is noauto, but the agent will keep it mounted; set onDemand or maintenance if it should not", m.root)
	}
	if spec.Required != nil {
		im.notef(m.at, "%q has nofail or noauto, which become `required: false`: a node is ready without it", spec.MountRoot)
	}
	return slices.DeleteFunc(slices.Clone(m.options), func(word string) bool { return word == "nofail" || word == "noauto" })
}

func (im *importer) noteAutomount(at place, spec *v1.FileSystemSpec) {
	advice := ""
	if spec.Required == nil {
		advice = ", and a node is not ready without it; set `required: false` if it is optional"
	}
	im.notef(at, "%q is mounted on first use, but the agent will keep it mounted%s", spec.MountRoot, advice)
}

// holderOf returns the file system that a path of the host is in, or nil.
func (im *importer) holderOf(hostPath string) *fileSystem {
	for _, fs := range im.fileSystems {
		if strings.HasPrefix(hostPath+"/", fs.Root()+"/") {
			return fs
		}
	}
	return nil
}

func parseSpec(text string) (v1.FileSystemSpec, error) {
	source, err := nid.ParseSource(text)
	return v1.FileSystemSpec{Name: source.FSName, MGSNids: source.MGSNids(), Subdirectory: source.Subdirectory}, err
}
