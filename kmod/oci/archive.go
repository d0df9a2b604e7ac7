package oci

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WriteArchive builds an image, writes it as an OCI layout in a tar file, and returns its digest.
// That is what skopeo and podman call "oci-archive:", for carrying to a registry that cannot be reached from here.
func (c Client) WriteArchive(ctx context.Context, content Content, w io.Writer) (string, error) {
	image, digest, err := c.build(ctx, content)
	if err != nil {
		return "", err
	}
	descriptor, err := partial.Descriptor(image)
	if err != nil {
		return "", err
	}
	descriptor.ArtifactType = ""
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{*descriptor}})
	if err != nil {
		return "", err
	}
	manifest, err := image.RawManifest()
	if err != nil {
		return "", err
	}
	config, err := partial.ConfigLayer(image)
	if err != nil {
		return "", err
	}
	layers, err := image.Layers()
	if err != nil {
		return "", err
	}

	archive := tar.NewWriter(w)
	for _, file := range []struct {
		name string
		data []byte
	}{{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}, {"index.json", index}, {blobName(descriptor.Digest), manifest}} {
		if err := addFile(archive, file.name, int64(len(file.data)), bytes.NewReader(file.data)); err != nil {
			return "", err
		}
	}
	for _, blob := range append(layers, config) {
		if err := addBlob(archive, blob); err != nil {
			return "", err
		}
	}
	return digest, archive.Close()
}

func blobName(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

func addBlob(archive *tar.Writer, blob v1.Layer) error {
	descriptor, err := partial.Descriptor(blob)
	if err != nil {
		return err
	}
	content, err := blob.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	return addFile(archive, blobName(descriptor.Digest), descriptor.Size, content)
}
