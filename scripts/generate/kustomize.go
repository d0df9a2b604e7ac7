package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	yamlstream "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const yamlHeader = "# Generated from the Helm chart by `make generate`. Do not edit.\n"

// kustomization is a directory of daemonset/kustomize, and the values that it stands for.
type kustomization struct {
	name   string
	values string
}

var (
	base     = kustomization{"base", "platform=kubernetes"}
	overlays = []kustomization{
		{"eks", "platform=eks"},
		{"eks-fsx", "platform=eks,fsx.enabled=true"},
		{"openshift", "platform=openshift,monitoring.enabled=true"},
	}
)

func (k kustomization) dir() string { return "daemonset/kustomize/" + k.name }

// objects holds JSON by "kind/namespace/name".
type objects map[string]json.RawMessage

func (k kustomization) render() (objects, error) {
	stream, err := output(exec.Command("helm", "template", "lustre-agent", "daemonset",
		"--namespace=lustre-agent", "--include-crds", "--kube-version=1.34.0", "--set="+k.values))
	if err != nil {
		return nil, err
	}
	return splitObjects(stream)
}

func splitObjects(stream []byte) (objects, error) {
	found := objects{}
	reader := yamlstream.NewYAMLReader(bufio.NewReader(bytes.NewReader(stream)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			return nil, err
		}
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal(document, &object); err != nil {
			return nil, err
		}
		if object.Kind == "" {
			continue
		}
		if found[object.Kind+"/"+object.Namespace+"/"+object.Name], err = yaml.YAMLToJSON(document); err != nil {
			return nil, err
		}
	}
}

func (o objects) yaml() ([]byte, error) {
	stream := []byte(yamlHeader)
	for _, key := range slices.Sorted(maps.Keys(o)) {
		document, err := yaml.JSONToYAML(o[key])
		if err != nil {
			return nil, err
		}
		stream = fmt.Appendf(stream, "---\n%s", document)
	}
	return stream, nil
}

func kustomizations() (files, error) {
	common, err := base.render()
	if err != nil {
		return nil, err
	}
	generated := files{}
	if generated[base.dir()+"/resources.yaml"], err = common.yaml(); err != nil {
		return nil, err
	}
	for _, overlay := range overlays {
		if err := overlay.addFiles(generated, common); err != nil {
			return nil, fmt.Errorf("overlay %s: %w", overlay.name, err)
		}
	}
	return generated, nil
}

// addFiles writes the overlay as the objects that the base lacks, and patches to those that differ.
func (k kustomization) addFiles(generated files, common objects) error {
	wanted, err := k.render()
	if err != nil {
		return err
	}
	added, patches := objects{}, objects{}
	for key, object := range wanted {
		if common[key] == nil {
			added[key] = object
		} else if !bytes.Equal(common[key], object) {
			if patches[key], err = patchFor(common[key], object); err != nil {
				return err
			}
		}
	}
	index := yamlHeader + "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n  - ../base\n"
	if len(added) > 0 {
		index += "  - resources.yaml\n"
		if generated[k.dir()+"/resources.yaml"], err = added.yaml(); err != nil {
			return err
		}
	}
	if len(patches) > 0 {
		index += "patches:\n  - path: patches.yaml\n"
		generated[k.dir()+"/patches.yaml"], err = patches.yaml()
	}
	generated[k.dir()+"/kustomization.yaml"] = []byte(index)
	return err
}

// patchFor returns the difference, with the fields by which kustomize finds the object.
func patchFor(from, to json.RawMessage) (json.RawMessage, error) {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(to, &object); err != nil {
		return nil, err
	}
	object.ObjectMeta = metav1.ObjectMeta{Name: object.Name, Namespace: object.Namespace}
	identity, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(identity, patch)
}
