package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

const fsxDriver = "fsx.csi.aws.com"

// drivers say what each CSI driver would mount for a volume. They take the attributes that they read.
var drivers = map[string]func(*volume) (v1.FileSystemSpec, error){
	fsxDriver:                   fsxSource,
	"azurelustre.csi.azure.com": azureSource,
	"lustre.csi.storage.gke.io": gkeSource,
	"lustre-csi.hpe.com":        hpeSource,
}

// errPerPod leaves a volume out, since mounting its parent would show each pod the others' directories.
var errPerPod = errors.New("its sub-dir differs from pod to pod, and a claim cannot")

func parseSpec(text string) (v1.FileSystemSpec, error) {
	source, err := nid.ParseSource(text)
	return sourceSpec(source), err
}

func missingAttribute(name string) error {
	return fmt.Errorf("volumeAttributes.%s is missing; export the volume with `kubectl get pv -o yaml`", name)
}

func fsxSource(v *volume) (v1.FileSystemSpec, error) {
	dnsName := v.take("dnsname")
	if dnsName == "" {
		return v1.FileSystemSpec{}, missingAttribute("dnsname")
	}
	spec, err := parseSpec(dnsName + "@tcp:/" + cmp.Or(v.take("mountname"), "fsx"))
	// The ID is left out, so that the result needs no access to AWS.
	return v1.FileSystemSpec{FSx: &v1.FSxSource{DNSName: dnsName, MountName: spec.Name}, Subdirectory: spec.Subdirectory}, err
}

func azureSource(v *volume) (v1.FileSystemSpec, error) {
	// This driver ignores the case of its keys, and any fs-name.
	attributes := map[string]string{}
	for key, value := range v.attributes {
		attributes[strings.ToLower(key)] = value
	}
	v.attributes = attributes
	v.take("fs-name")
	address := v.take("mgs-ip-address")
	if address == "" {
		return v1.FileSystemSpec{}, missingAttribute("mgs-ip-address")
	}
	subdirectory := v.take("sub-dir")
	if v.claim != (claimKey{}) {
		subdirectory = strings.NewReplacer(
			"${pv.metadata.name}", v.Name, "${pvc.metadata.name}", v.claim.name,
			"${pvc.metadata.namespace}", v.claim.namespace, "${pod.metadata.namespace}", v.claim.namespace,
		).Replace(subdirectory)
	}
	if strings.Contains(subdirectory, "${") {
		return v1.FileSystemSpec{}, errPerPod
	}
	return parseSpec(address + "@tcp:/lustrefs/" + subdirectory)
}

func gkeSource(v *volume) (v1.FileSystemSpec, error) {
	address, name := v.take("ip"), v.take("filesystem")
	switch {
	case address == "":
		return v1.FileSystemSpec{}, missingAttribute("ip")
	case name == "":
		return v1.FileSystemSpec{}, missingAttribute("filesystem")
	}
	return parseSpec(address + "@tcp:/" + name)
}

func hpeSource(v *volume) (v1.FileSystemSpec, error) { return parseSpec(v.csi("volumeHandle")) }
