package migrate

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
)

// mountParent exists, or can be made, on every node operating system.
const mountParent = "/mnt/lustre/"

type accessMode = corev1.PersistentVolumeAccessMode

// A volume is a PersistentVolume of a known driver.
type volume struct {
	input.Object
	// attributes are those that nothing has taken yet.
	attributes map[string]string
	// claim has the volume now. It is zero if none does.
	claim claimKey
}

func (v *volume) csi(key string) string { return input.Scalar(v.Root, "spec", "csi", key) }

func (v *volume) take(attribute string) string {
	defer delete(v.attributes, attribute)
	return strings.TrimSpace(v.attributes[attribute])
}

type claimKey struct{ namespace, name string }

// claimIndex finds the PersistentVolumeClaims of the input.
type claimIndex struct {
	byName   map[claimKey]input.Object
	byVolume map[string][]claimKey
}

func texts(node *yaml.Node) []string {
	var values []string
	for _, item := range input.Items(node) {
		values = append(values, item.Value)
	}
	return values
}

func (im *importer) convertVolumes() {
	claims := claimIndex{byName: map[claimKey]input.Object{}, byVolume: map[string][]claimKey{}}
	for _, claim := range im.claims {
		key := claimKey{input.Scalar(claim.Root, "metadata", "namespace"), claim.Name}
		volumeName := input.Scalar(claim.Root, "spec", "volumeName")
		claims.byName[key], claims.byVolume[volumeName] = claim, append(claims.byVolume[volumeName], key)
	}
	granted := map[claimKey]string{}
	for _, fs := range im.fileSystems {
		for _, claim := range fs.AllClaims() {
			granted[claimKey{claim.Namespace, claim.Name}] = fs.Name
		}
	}
	for _, object := range im.volumes {
		if len(im.errs) > input.MaxFindings {
			return
		}
		v := &volume{Object: object, attributes: map[string]string{}}
		for _, pair := range input.Pairs(input.Lookup(v.Root, "spec", "csi", "volumeAttributes")) {
			v.attributes[pair.Key.Value] = pair.Value.Value
		}
		im.convertVolume(v, claims, granted)
	}
}

func (im *importer) noteOn(v *volume, format string, args ...any) {
	im.notes = append(im.notes, v.Findingf("", format, args...))
}

func (im *importer) convertVolume(v *volume, claims claimIndex, granted map[claimKey]string) {
	isDynamic := im.warnOfDeletion(v)
	claim, hasClaim := im.findClaim(v, claims)
	v.claim = claim
	spec, ok := im.volumeSpec(v)
	if !ok {
		return
	}
	if owner, ok := granted[claim]; ok && hasClaim {
		im.noteOn(v, "left out; its claim %s/%s is already given by %s", claim.namespace, claim.name, owner)
		return
	}
	mode := v.mode(claim, claims, spec.MountOptions)

	fs := im.sharableFileSystem(spec, claim.namespace, mode)
	isNew := fs == nil
	if isNew {
		fs = newFileSystem(placeOf(v.Object), spec)
		fs.Name = im.freeName(v.Name)
		if isDynamic && hasClaim {
			fs.Name = im.freeName(claim.name, claim.namespace+"-"+claim.name)
		}
		fs.Spec.MountRoot = mountParent + fs.Name
	}
	if hasClaim {
		grant(&fs.Spec, claim, mode)
		granted[claim] = fs.Name
	}
	if isNew {
		im.add(fs)
	}
}

// warnOfDeletion reports whether the volume was provisioned dynamically.
func (im *importer) warnOfDeletion(v *volume) bool {
	isDynamic := input.Scalar(v.Root, "metadata", "annotations", "pv.kubernetes.io/provisioned-by") != "" ||
		v.attributes["storage.kubernetes.io/csiProvisionerIdentity"] != ""
	switch policy := input.Scalar(v.Root, "spec", "persistentVolumeReclaimPolicy"); {
	case policy == string(corev1.PersistentVolumeReclaimRetain) && isDynamic:
		im.noteOn(v, "it is dynamic, so keep its reclaim policy at Retain: with Delete, deleting the old claim destroys the file system")
	case policy == string(corev1.PersistentVolumeReclaimDelete) || isDynamic:
		im.noteOn(v, `deleting the old claim DESTROYS the file system unless the reclaim policy is first set to Retain: `+
			`kubectl patch pv %q -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, v.Name)
	}
	return isDynamic
}

// volumeSpec returns all of a spec but mountRoot and namespaces.
func (im *importer) volumeSpec(v *volume) (v1.FileSystemSpec, bool) {
	spec, err := drivers[v.csi("driver")](v)
	if errors.Is(err, errPerPod) {
		im.noteOn(v, "left out; %v. Use a StorageClass that makes directories", err)
		return spec, false
	}
	if err != nil {
		im.errs = append(im.errs, v.Findingf("spec.csi", "%v", err))
		return spec, false
	}
	var ok bool
	if spec.NodeSelector, ok = v.nodeSelector(); !ok {
		im.noteOn(v, "left out; a nodeSelector cannot express its nodeAffinity. Label those nodes, and select them by one term")
		return spec, false
	}
	// As under the old driver, no node's readiness depends on it. Only a mounted file system has a label to steer pods by.
	if spec.OnDemand = spec.NodeSelector == nil; !spec.OnDemand {
		spec.Required = new(false)
	}

	options := input.Lookup(v.Root, "spec", "mountOptions")
	words := mountopt.Split(strings.Join(append(texts(options), input.Scalar(options)), ","))
	if slices.Contains([]string{"true", "yes", "on", "y"}, strings.ToLower(v.csi("readOnly"))) {
		words = append(words, "ro")
	}
	if spec.MountOptions, ok = im.mountOptions(placeOf(v.Object), words); !ok {
		return spec, false
	}
	for _, key := range slices.Sorted(maps.Keys(v.attributes)) {
		if !strings.Contains(key, "/") {
			im.noteOn(v, "left out the attribute %.100s: a resource has no such setting", key)
		}
	}
	for _, pair := range input.Pairs(input.Lookup(v.Root, "spec", "csi")) {
		if strings.HasSuffix(pair.Key.Value, "SecretRef") {
			im.noteOn(v, "left out %s: the agent mounts without secrets", pair.Key.Value)
		}
	}
	return spec, true
}

// nodeSelector converts the volume's node affinity, if that is one term about labels.
func (v *volume) nodeSelector() (*metav1.LabelSelector, bool) {
	terms := input.Items(input.Lookup(v.Root, "spec", "nodeAffinity", "required", "nodeSelectorTerms"))
	if len(terms) == 0 {
		return nil, true
	}
	selector := &metav1.LabelSelector{}
	for _, expression := range input.Items(input.Lookup(terms[0], "matchExpressions")) {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key:      input.Scalar(expression, "key"),
			Operator: metav1.LabelSelectorOperator(input.Scalar(expression, "operator")),
			Values:   texts(input.Lookup(expression, "values")),
		})
	}
	_, err := metav1.LabelSelectorAsSelector(selector)
	return selector, err == nil && len(terms) == 1 && len(selector.MatchExpressions) > 0 && input.Lookup(terms[0], "matchFields") == nil
}

// findClaim returns the claim that has the volume now. It never guesses a namespace.
func (im *importer) findClaim(v *volume, claims claimIndex) (claimKey, bool) {
	claim := claimKey{input.Scalar(v.Root, "spec", "claimRef", "namespace"), input.Scalar(v.Root, "spec", "claimRef", "name")}
	if naming := claims.byVolume[v.Name]; claim.name == "" && len(naming) == 1 {
		claim = naming[0]
	}
	switch phase := corev1.PersistentVolumePhase(input.Scalar(v.Root, "status", "phase")); {
	case phase == corev1.VolumeReleased || phase == corev1.VolumeFailed:
		im.noteOn(v, "no namespace is given it, since its claim is gone; add one to spec.namespaces")
	case claim.name == "":
		im.noteOn(v, "no namespace is given it, since it is bound to no claim; add one to spec.namespaces")
	case claim.namespace == "":
		im.noteOn(v, "no namespace is given it, since its claim %s names none; add that to spec.namespaces, with this claimName", claim.name)
	default:
		return claim, true
	}
	return claimKey{}, false
}

// mode returns the widest access that the claim has today.
func (v *volume) mode(claim claimKey, claims claimIndex, options []string) accessMode {
	modes := texts(input.Lookup(v.Root, "spec", "accessModes"))
	if object, ok := claims.byName[claim]; ok {
		asked := texts(input.Lookup(object.Root, "spec", "accessModes"))
		if !slices.Equal(modes, []string{string(corev1.ReadOnlyMany)}) {
			modes = asked
		}
	}
	if slices.Contains(options, "ro") {
		return corev1.ReadOnlyMany
	}
	widestFirst := []accessMode{corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod, corev1.ReadOnlyMany}
	// The volumes of Cray's operator are all ReadWriteMany. The mode is in the claim, and in its name.
	for _, mode := range widestFirst[1:] {
		if strings.HasSuffix(claim.name, "-"+strings.ToLower(string(mode))+"-pvc") && slices.Equal(modes, []string{string(corev1.ReadWriteMany)}) {
			return mode
		}
	}
	for _, mode := range widestFirst {
		if slices.Contains(modes, string(mode)) {
			return mode
		}
	}
	return corev1.ReadOnlyMany
}

// sharableFileSystem finds one that mounts the same thing in the same way, and has room for the claim.
func (im *importer) sharableFileSystem(spec v1.FileSystemSpec, namespace string, mode accessMode) *fileSystem {
	for _, fs := range im.fileSystems {
		spec.MountRoot, spec.Namespaces = fs.Spec.MountRoot, fs.Spec.Namespaces
		if !slices.Contains(fs.Spec.Namespaces[namespace].Modes, mode) && reflect.DeepEqual(spec, fs.Spec) {
			return fs
		}
	}
	return nil
}

func grant(spec *v1.FileSystemSpec, claim claimKey, mode accessMode) {
	if spec.Namespaces == nil {
		spec.Namespaces = map[string]v1.NamespaceAccess{}
	}
	access := spec.Namespaces[claim.namespace]
	if len(access.Modes) == 0 {
		access.ClaimName = claim.name
	} else {
		first := access.Modes[0]
		names := map[accessMode]string{first: cmp.Or(access.ClaimName, access.ClaimNames[first]), mode: claim.name}
		maps.Copy(names, access.ClaimNames)
		access.ClaimName, access.ClaimNames = "", names
	}
	access.Modes = append(access.Modes, mode)
	spec.Namespaces[claim.namespace] = access
}
