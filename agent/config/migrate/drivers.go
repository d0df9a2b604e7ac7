package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

const fsxDriver = "fsx.csi.aws.com"

// A driver reads a volume as a CSI driver does.
type driver struct {
	// source says what would be mounted. It takes the attributes and annotations that it understands.
	source func(*volume) (v1.FileSystemSpec, error)
	// foldKey gives one spelling to the keys that the driver takes as the same. It is nil if keys must match exactly.
	foldKey func(string) string
}

var drivers = map[string]driver{
	fsxDriver:                    {source: fsxSource},
	"filecache.csi.aws.com":      {source: fileCacheSource},
	"azurelustre.csi.azure.com":  {source: azureSource, foldKey: strings.ToLower},
	"lustre.csi.storage.gke.io":  {source: gkeSource, foldKey: foldGKEKey},
	"lustre.csi.oraclecloud.com": {source: ociSource},
	"lustre-csi.hpe.com":         {source: hpeSource},
}

func missingAttribute(name string) (v1.FileSystemSpec, error) {
	return v1.FileSystemSpec{}, fmt.Errorf("volumeAttributes.%s is missing; export the volume with `kubectl get pv -o yaml`", name)
}

func fsxSource(v *volume) (v1.FileSystemSpec, error) {
	dnsName, mountName := v.take("dnsname"), cmp.Or(v.take("mountname"), "fsx")
	if dnsName == "" {
		return missingAttribute("dnsname")
	}
	spec, err := parseSpec(dnsName + "@tcp:/" + mountName)
	if strings.Contains(dnsName, "@") {
		// It lists several servers, which an FSx source cannot.
		return spec, err
	}
	// The ID is left out, so that the result needs no access to AWS.
	return v1.FileSystemSpec{FSx: &v1.FSxSource{DNSName: dnsName, MountName: spec.Name}, Subdirectory: spec.Subdirectory}, err
}

func fileCacheSource(v *volume) (v1.FileSystemSpec, error) {
	dnsName, mountName := v.take("dnsname"), v.take("mountname")
	switch {
	case dnsName == "":
		return missingAttribute("dnsname")
	case mountName == "":
		return missingAttribute("mountname")
	}
	return parseSpec(dnsName + "@tcp:/" + mountName)
}

// azureProvisioning are a class's parameters, which the driver copies to a volume. They have no part in a mount.
var azureProvisioning = []string{
	"location", "resource-group-name", "vnet-resource-group", "vnet-name", "subnet-name", "sku-name", "zone", "zones",
	"maintenance-day-of-week", "maintenance-time-of-day-utc", "tags", "identities", "created-by-dynamic-provisioning",
}

func azureSource(v *volume) (v1.FileSystemSpec, error) {
	const fsName = "lustrefs"
	for _, key := range azureProvisioning {
		v.take(key)
	}
	switch given := strings.Trim(v.take("fs-name"), "/"); {
	case strings.Contains(given, "/"):
		v.leaveOutf("its fs-name %.100q holds a directory, which the driver ignores. Move that to sub-dir", given)
	case given != "" && given != fsName:
		v.remarkf("its fs-name %.100q becomes %s, which the driver mounts whatever the name", given, fsName)
	}
	if slices.Contains(v.options, "no_unique_fsid") {
		v.options = slices.DeleteFunc(v.options, func(option string) bool { return option == "no_unique_fsid" })
		v.remarkf("left out no_unique_fsid: it is for the driver, and not for the kernel")
	}
	address, subdirectory := v.take("mgs-ip-address"), azureSubdirectory(v)
	if address == "" {
		return missingAttribute("mgs-ip-address")
	}
	return parseSpec(address + "@tcp:/" + fsName + "/" + subdirectory)
}

func azureSubdirectory(v *volume) string {
	_, isGiven := v.attributes["sub-dir"]
	pattern := v.take("sub-dir")
	// A handle that the driver made is name#fs-name#address#sub-dir.
	if parts := strings.Split(v.handle, "#"); !isGiven && len(parts) > 3 && strings.Trim(parts[3], "/") != "" {
		v.leaveOutf("its volumeHandle names the directory %.100q, but it has no sub-dir", parts[3])
	}
	if isGiven && strings.Trim(pattern, "/.") == "" {
		v.leaveOutf("its sub-dir names no directory, so the driver refuses to mount it")
	}
	subdirectory := pattern
	if v.claim != (claimKey{}) {
		// The names at the time of provisioning count, also if the volume has been bound again since.
		subdirectory = strings.NewReplacer(
			"${pv.metadata.name}", cmp.Or(v.take("csi.storage.k8s.io/pv/name"), v.name),
			"${pvc.metadata.name}", cmp.Or(v.take("csi.storage.k8s.io/pvc/name"), v.claim.name),
			"${pvc.metadata.namespace}", cmp.Or(v.take("csi.storage.k8s.io/pvc/namespace"), v.claim.namespace),
			"${pod.metadata.namespace}", v.claim.namespace,
		).Replace(pattern)
	}
	switch {
	case strings.Contains(subdirectory, "${"):
		// Mounting its parent would show each pod the others' directories.
		v.leaveOutf("its sub-dir differs from pod to pod, and a claim cannot. Use a StorageClass that makes directories")
	case subdirectory != pattern:
		v.remarkf("its sub-dir %.200q becomes %.200q", pattern, subdirectory)
	}
	return subdirectory
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

func foldGKEKey(key string) string { return strings.ToLower(withoutSeparators.Replace(key)) }

func gkeSource(v *volume) (v1.FileSystemSpec, error) {
	if iam := v.take("iamaccesscontrolenabled"); iam != "" && !strings.EqualFold(iam, "false") {
		v.leaveOutf("it has IAM access control, which mounts as each pod's service account, and the agent has one mount for all")
	}
	for _, key := range []string{"enablepcccache", "pcccachesize", "pccincludepatterns", "pccmaxfilesize"} {
		if cache, isGiven := v.attributes[key]; isGiven {
			v.take(key)
			v.remarkf("left out the attribute %s: the agent sets up no persistent client cache", cache.key)
		}
	}
	subPath := v.take("subpath")
	switch {
	case strings.Contains(subPath, "${"):
		v.leaveOutf("its subPath %.100q holds a variable", subPath)
	case subPath != "" && !slices.Contains(v.options, "statfs_project"):
		v.remarkf("the driver adds the option statfs_project for a subPath; add it to mountOptions if your client has it")
	}
	address, name, mountPoint := v.take("ip"), v.take("filesystem"), v.take("mountpoint")
	source := address + "@tcp:/" + name
	switch {
	case mountPoint != "":
		if address+name != "" && mountPoint != source {
			v.remarkf("left out ip and filesystem: the driver takes mountpoint in their place")
		}
		source = mountPoint
	case address == "":
		return missingAttribute("ip")
	case name == "":
		return missingAttribute("filesystem")
	}
	return parseSpec(source + "/" + subPath)
}

func ociSource(v *volume) (v1.FileSystemSpec, error) {
	setsUpLNet, subnet := v.take("setupLnet") == "true", v.take("lustreSubnetCidr")
	switch {
	case setsUpLNet && subnet != "":
		v.remarkf("left out setupLnet and lustreSubnetCidr: the agent sets up LNet on the interface that routes to the server. "+
			"To choose by subnet, put %.50s in a LustreClientConfig's lnet.networks[].subnets", subnet)
	case setsUpLNet:
		v.remarkf("left out setupLnet: the agent sets up LNet on the interface that routes to the server")
	}
	source := v.handle
	// The handle of a dynamic volume starts with the file system's ID.
	if strings.HasPrefix(source, "ocid1.") {
		_, source, _ = strings.Cut(source, ":")
	}
	spec, err := parseSpec(source)
	spec.Tunables = ociTunables(v)
	return spec, err
}

// ociTunables reads the settings that the driver writes after a mount, which are a JSON list of objects.
func ociTunables(v *volume) map[string]string {
	var list []map[string]json.RawMessage
	if text := v.take("lustrePostMountParameters"); text != "" && json.Unmarshal([]byte(text), &list) != nil {
		v.leaveOutf("its lustrePostMountParameters are not a JSON list of objects")
	}
	tunables := map[string]string{}
	for _, settings := range list {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			var value string
			if json.Unmarshal(settings[name], &value) != nil {
				value = string(settings[name])
			}
			switch err := checkTunable(name, value); {
			case err != nil:
				v.remarkf("left out the parameter %.100s: %v", name, err)
			case !v1.IsDeviceTunable(name):
				v.remarkf("left out the parameter %.100s: it is for the whole node; put it in a LustreClientConfig's tunables", name)
			default:
				tunables[name] = value
			}
		}
	}
	return tunables
}

func hpeSource(v *volume) (v1.FileSystemSpec, error) {
	// Unlike the others, this driver mounts whatever type it is given.
	if v.fsType != "" && v.fsType != "lustre" {
		v.leaveOutf("its fsType is %.100s, and import converts only Lustre", v.fsType)
	}
	v.takeAnnotation("lustre-csi.hpe.com/failover-epoch")
	active, standby := v.handle, v.take("failoverVolumeHandle")
	switch side := v.takeAnnotation("lustre-csi.hpe.com/failover-active"); {
	case side == "" || side == "primary":
	case side == "failover" && standby != "":
		active, standby = standby, active
	default:
		v.leaveOutf("its failover-active is %.100q, which names no side to mount. Import it when one side is active", side)
	}
	if standby != "" {
		v.remarkf("left out its inactive side, %.200q: the agent mounts the active one, and does not switch", standby)
	}
	return parseSpec(active)
}
