package migrate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
)

type accessMode = corev1.PersistentVolumeAccessMode

type claimKey struct{ namespace, name string }

func (k claimKey) String() string { return k.namespace + "/" + k.name }

// A claim is what is kept of a PersistentVolumeClaim.
type claim struct {
	claimKey
	at                     place
	uid, volumeName, class string
	phase                  corev1.PersistentVolumeClaimPhase
	modes                  []string
	subject                subject
	// driverAnnotations are the keys that are addressed to a Lustre driver. The others cannot confine
	// the claim's own users, who can remove them.
	driverAnnotations []string
}

// A cluster holds the objects that refer to one another.
type cluster struct {
	volumes []*volume
	claims  []*claim
	// classes are the names of those that have to do with Lustre or NFS.
	classes map[string]bool

	claimByName    map[claimKey]*claim
	claimsByVolume map[string][]*claim
	// volumeNames and claimRefs are those of all volumes, of any driver. A claimRef is true if such a volume is Bound.
	volumeNames map[string]bool
	claimRefs   map[claimKey]bool
}

func (c *cluster) noteVolume(o input.Object) {
	if c.volumeNames == nil {
		c.volumeNames, c.claimRefs = map[string]bool{}, map[claimKey]bool{}
	}
	c.volumeNames[o.Name] = true
	ref := claimRefOf(o.Root)
	c.claimRefs[ref] = c.claimRefs[ref] || input.Scalar(o.Root, "status", "phase") == string(corev1.VolumeBound)
}

func (im *importer) addClaim(o input.Object) {
	c := &claim{
		claimKey:   claimKey{input.Scalar(o.Root, "metadata", "namespace"), o.Name},
		at:         placeOf(o),
		uid:        input.Scalar(o.Root, "metadata", "uid"),
		volumeName: input.Scalar(o.Root, "spec", "volumeName"),
		class:      input.Scalar(o.Root, "spec", "storageClassName"),
		phase:      corev1.PersistentVolumeClaimPhase(input.Scalar(o.Root, "status", "phase")),
		modes:      texts(input.Lookup(o.Root, "spec", "accessModes")),
		subject:    subjectOfNode(o.Root),
	}
	if c.namespace != "" {
		c.at.resource = o.Kind + " " + c.String()
	}
	for _, pair := range input.Pairs(input.Lookup(o.Root, "metadata", "annotations")) {
		domain, _, hasDomain := strings.Cut(pair.Key.Value, "/")
		if hasDomain && subjectOf(domain) == aboutLustre && !slices.Contains(im.IgnoredAnnotations, pair.Key.Value) {
			c.driverAnnotations = append(c.driverAnnotations, pair.Key.Value)
		}
	}
	// Its volume may be in another file.
	im.concerned++
	cluster := &im.cluster
	if cluster.claimByName == nil {
		cluster.claimByName, cluster.claimsByVolume = map[claimKey]*claim{}, map[string][]*claim{}
	}
	cluster.claims = append(cluster.claims, c)
	cluster.claimByName[c.claimKey] = c
	cluster.claimsByVolume[c.volumeName] = append(cluster.claimsByVolume[c.volumeName], c)
}

// nameOtherClaims names the claims of Lustre or NFS whose volumes are not in the files.
func (im *importer) nameOtherClaims() {
	for _, c := range im.cluster.claims {
		_, isReferredTo := im.cluster.claimRefs[c.claimKey]
		hasVolume := isReferredTo || c.volumeName != "" && im.cluster.volumeNames[c.volumeName]
		if !hasVolume && (c.subject != "" || im.cluster.classes[c.class]) {
			im.notef(c.at, "left out; it may be for Lustre or NFS, but no volume in the files is bound to it")
		}
	}
}

// resolveClaim sets v.claim to the claim that has the volume now, or to zero. It never guesses a namespace.
func (c *cluster) resolveClaim(v *volume) {
	key := v.claim
	v.claim = claimKey{}
	// A claim may name any volume, so that proves nothing where the cluster says that the two are not bound.
	if naming := c.claimsByVolume[v.name]; key.name == "" && len(naming) == 1 && v.phase != corev1.VolumeAvailable {
		if naming[0].phase == "" || naming[0].phase == corev1.ClaimBound {
			key = naming[0].claimKey
		}
	}
	found := c.claimByName[key]
	isMadeAgain := found != nil && found.uid != "" && v.claimUID != "" && found.uid != v.claimUID
	hasAnother := found != nil && found.volumeName != "" && found.volumeName != v.name ||
		c.claimRefs[key] && v.phase != corev1.VolumeBound
	switch {
	case v.phase == corev1.VolumeReleased || v.phase == corev1.VolumeFailed || isMadeAgain:
		v.remarkf("no namespace is given it, since its claim is gone; add one to spec.namespaces")
	case key.name == "":
		v.remarkf("no namespace is given it, since it is bound to no claim; add one to spec.namespaces")
	case hasAnother:
		v.remarkf("no namespace is given it, since its claim has another volume; add one to spec.namespaces")
	case key.namespace == "":
		v.remarkf("no namespace is given it, since its claim %q names none; add that to spec.namespaces, with this claimName", key.name)
	default:
		v.claim = key
	}
	if found != nil {
		for _, annotation := range found.driverAnnotations {
			v.leaveOutAnnotation(annotation)
		}
	}
}

var widestFirst = []accessMode{corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod, corev1.ReadOnlyMany}

// statedMode returns the widest mode of the volume's claim, as far as the volume allows it.
func (c *cluster) statedMode(v *volume) accessMode {
	modes := v.modes
	if found := c.claimByName[v.claim]; found != nil && !slices.Equal(modes, []string{string(corev1.ReadOnlyMany)}) {
		modes = found.modes
	}
	// The volumes of Cray's operator are all ReadWriteMany. The mode is in the claim, and in its name.
	for _, mode := range widestFirst[1:] {
		isNamedFor := strings.HasSuffix(v.claim.name, "-"+strings.ToLower(string(mode))+"-pvc")
		if isNamedFor && slices.Equal(modes, []string{string(corev1.ReadWriteMany)}) {
			v.remarkf("its claim becomes %s in place of ReadWriteMany, as the claim's name says", mode)
			return mode
		}
	}
	for _, mode := range widestFirst {
		if slices.Contains(modes, string(mode)) {
			return mode
		}
	}
	v.remarkf("its claim becomes ReadOnlyMany, since no access mode is given that Kubernetes knows")
	return corev1.ReadOnlyMany
}
