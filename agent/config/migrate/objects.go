package migrate

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lustre-agent/lustre-agent/agent/api/cray"
	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
)

func placeOf(o input.Object) place { return place{o.File, o.Root.Line} }

func (im *importer) addObject(o input.Object) {
	switch {
	case o.Kind == "PersistentVolumeClaim":
		im.claims = append(im.claims, o)
	case o.Kind == "PersistentVolume" && drivers[input.Scalar(o.Root, "spec", "csi", "driver")] != nil:
		im.volumes = append(im.volumes, o)
	case o.Group() == cray.Group && o.Kind == cray.Kind:
		im.addCray(o)
	case o.APIVersion == v1.APIVersion && o.Kind == v1.FileSystemKind:
		fs := newFileSystem(placeOf(o), v1.FileSystemSpec{})
		if decode(im, o, &fs.LustreFileSystem) {
			im.add(fs)
		}
	case o.APIVersion == v1.APIVersion && o.Kind == v1.ClientConfigKind:
		if client := new(v1.LustreClientConfig); decode(im, o, client) {
			im.passed = append(im.passed, client)
		}
	case o.Kind == "StorageClass" && input.Scalar(o.Root, "provisioner") == fsxDriver:
		im.notes = append(im.notes, o.Findingf("", "left out; create it again with `provisioner: %s` and the same parameters", v1.DriverName))
	case mentionsLustre(o.Root):
		im.notes = append(im.notes, o.Findingf("", "left out; it has to do with Lustre, but no resource of the agent stands for it"))
	default:
		return
	}
	im.concerned++
}

func decode[T any](im *importer, o input.Object, into *T) bool {
	if len(im.errs) > input.MaxFindings {
		return false
	}
	errs := input.Decode(o, into).Errors
	im.errs = append(im.errs, errs...)
	return len(errs) == 0
}

// mentionsLustre finds storage classes, inline volumes, and the volumes of drivers that are not known here.
func mentionsLustre(node *yaml.Node) bool {
	for _, pair := range input.Pairs(node) {
		if value := pair.Value.Value; drivers[value] != nil || pair.Key.Value == "fsType" && value == "lustre" ||
			pair.Key.Value == "volumeHandle" && hasNID.MatchString(value) {
			return true
		}
	}
	return slices.ContainsFunc(node.Content, mentionsLustre)
}

func (im *importer) addCray(o input.Object) {
	var theirs cray.FileSystem
	if !decode(im, o, &theirs) {
		return
	}
	fs := &fileSystem{LustreFileSystem: theirs.Convert(), from: placeOf(o)}
	fs.ObjectMeta = metav1.ObjectMeta{Name: im.freeName(theirs.Name, theirs.Namespace+"-"+theirs.Name)}
	if source, err := fs.MountSource(); err == nil {
		fs.Spec.MGSNids = source.MGSNids()
	}
	if class := theirs.Spec.StorageClassName; class != "" {
		im.notes = append(im.notes, o.Findingf("spec.storageClassName", "left out %.100s: the agent's claims need no class", class))
	}
	for _, namespace := range slices.Sorted(maps.Keys(theirs.Spec.Namespaces)) {
		if _, kept := fs.Spec.Namespaces[namespace]; !kept {
			im.notes = append(im.notes, o.Findingf("spec.namespaces", "left out %.100s: it has no modes, and so no claim", namespace))
		}
	}
	im.add(fs)
}
