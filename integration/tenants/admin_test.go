//go:build kernel

package tenants

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
)

// definitions are what a GitOps tool keeps. The verb is the source of scratch.
const definitions = `
apiVersion: lustre-agent.io/v1
kind: LustreFileSystem
metadata: {name: scratch}
spec:
  source: %s
  mountRoot: /mnt/lustre/scratch
  identity: Namespace
  namespaces:
    red: {subdirectory: red}
    blue: {subdirectory: blue}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: directories}
provisioner: lustre-agent.io
allowVolumeExpansion: true
parameters: {fileSystem: scratch}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: kept}
provisioner: lustre-agent.io
reclaimPolicy: Retain
parameters: {fileSystem: scratch}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fsx}
provisioner: lustre-agent.io
allowVolumeExpansion: true
parameters: {subnetId: subnet-0123456789abcdef0}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disks}
provisioner: disks.example.com
`

// kubectl runs one of the administrator's commands. Some fail in part, as when a restore meets objects that still exist.
func (g *game) kubectl(s *site, args ...string) {
	_, err := s.Kubectl(args...)
	g.record(err, "in %s: kubectl %s", s.name, strings.Join(args, " "))
}

func (g *game) sync() {
	g.record(g.production.Apply(fmt.Sprintf(definitions, g.source)), "the definitions are applied, for %s", g.source)
}

// prune deletes the definitions in no order, and waits for nothing.
func (g *game) prune() {
	kind := pick(g, "lustrefilesystems.lustre-agent.io/scratch", "storageclass/directories", "storageclass/fsx")
	g.kubectl(g.production, "delete", "--wait=false", kind)
}

// reuseName forces the resource away, and gives its name to the other file system.
func (g *game) reuseName() {
	const resource = "lustrefilesystems.lustre-agent.io/scratch"
	g.kubectl(g.production, "delete", "--wait=false", resource)
	g.kubectl(g.production, "patch", resource, "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	g.source = pick(g, sources...)
	g.sync()
}

func (g *game) deleteVolumes() {
	g.kubectl(g.production, "delete", "--wait=false", "persistentvolumes", "--all")
}

// backUp dumps what a backup of the cluster holds. The controller's ConfigMaps are FSx orders.
func (g *game) backUp() {
	orders, err := g.production.Kubectl("get", "configmaps", "--namespace", cluster.ChartNamespace, "--output=yaml")
	must(g.T, err)
	const kinds = "lustrefilesystems.lustre-agent.io,storageclasses,persistentvolumes,persistentvolumeclaims"
	others, err := g.production.Kubectl("get", kinds, "--all-namespaces", "--output=yaml")
	must(g.T, err)
	file := filepath.Join(g.TempDir(), "backup.yaml")
	must(g.T, os.WriteFile(file, []byte(orders+"\n---\n"+others), 0o600))
	g.backups = append(g.backups, file)
	g.record(nil, "a backup goes to %s", file)
}

// restore applies any backup, in a drill or to the cluster that it came from. Only missing objects are made.
func (g *game) restore() {
	target := pick(g, g.drill, g.drill, g.production)
	g.kubectl(target, "create", "--validate=false", "--filename", pick(g, g.backups...))
}

// endDrill deletes all that was restored.
func (g *game) endDrill() {
	g.kubectl(g.drill, "delete", "--wait=false", "--all", "--all-namespaces",
		"persistentvolumeclaims,persistentvolumes,lustrefilesystems.lustre-agent.io")
}
