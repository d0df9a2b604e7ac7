package directories

import (
	"context"
	"errors"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

// otherUsers names the volumes and resources that begin at or below a directory.
// One that begins above it, such as a volume for the whole file system, loses nothing that it was made for.
func (r *reconciler) otherUsers(ctx context.Context, j job) ([]string, error) {
	var resources v1.LustreFileSystemList
	var volumes corev1.PersistentVolumeList
	err := errors.Join(
		r.List(ctx, &resources, client.UnsafeDisableDeepCopy),
		r.List(ctx, &volumes, client.UnsafeDisableDeepCopy),
	)
	if err != nil {
		return nil, err
	}

	// Paths start with Lustre's name for the file system, so that they compare across resources.
	// Two file systems may share that name, but not also a claim's UID.
	roots := map[string]string{}
	for i := range resources.Items {
		if mounted, err := resources.Items[i].MountSource(); err == nil {
			roots[resources.Items[i].Name] = path.Join(mounted.FSName, mounted.Subdirectory)
		}
	}
	locate := func(resource, subdirectory string) string {
		if root, known := roots[resource]; known {
			return path.Join(root, subdirectory) + "/"
		}
		return path.Join("resource "+resource, subdirectory) + "/"
	}
	directory := locate(j.record.FileSystem, j.record.path())

	var users []string
	for name := range roots {
		if strings.HasPrefix(locate(name, ""), directory) {
			users = append(users, "LustreFileSystem "+name)
		}
	}
	for i := range volumes.Items {
		pv := &volumes.Items[i]
		v, err := volume.FromPersistentVolume(pv)
		if err == nil && pv.Name != j.pv.Name && strings.HasPrefix(locate(v.FileSystem, v.Subdirectory), directory) {
			users = append(users, "volume "+pv.Name)
		}
	}
	return users, nil
}
