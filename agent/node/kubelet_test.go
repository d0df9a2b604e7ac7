package node_test

import (
	"cmp"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// kubelet stands for the kubelet and the volume plugin: its pods ask for a volume until they get one.
type kubelet struct {
	pods []*pod
	// runtime is nil if the agents are not told that they serve volumes.
	runtime *fakeRuntime
}

type pod struct {
	node.Use
	// superblock is the one that the pod's bind has, or 0 while the pod waits.
	superblock int
	// refused marks a pod whose volume is never made, as when it asks for an option that the mount lacks.
	refused bool
}

func (k *kubelet) uses() []node.Use {
	uses := []node.Use{}
	for _, p := range k.pods {
		uses = append(uses, p.Use)
	}
	return uses
}

func (r *rig) startPod(name, fileSystem string, readOnly bool) *pod {
	p := &pod{Use: node.Use{FileSystem: fileSystem, ReadOnly: readOnly, Pod: "ns/" + name, PodUID: name, Waiting: true}}
	r.kubelet.pods = append(r.kubelet.pods, p)
	r.agent.SetUses(r.kubelet.uses())
	return p
}

func (r *rig) endPod(name string) {
	r.kubelet.pods = slices.DeleteFunc(r.kubelet.pods, func(p *pod) bool { return p.PodUID == name })
	r.change(func(s *sim.State) {
		s.Binds = slices.DeleteFunc(s.Binds, func(b sim.Bind) bool { return b.PodUID == name })
	})
	r.agent.SetUses(r.kubelet.uses())
}

// serveVolumes gives each waiting pod the mount that the snapshot offers.
func (r *rig) serveVolumes() {
	n, served := r.agent.Snapshot(), false
	for _, p := range r.kubelet.pods {
		if !p.Waiting || p.refused || n == nil {
			continue
		}
		path, instance := offer(n.FileSystem(p.FileSystem), p.ReadOnly)
		r.change(func(s *sim.State) {
			if m := s.Mounts[path]; m != nil {
				p.Waiting, p.Instance, p.superblock = false, instance, m.SuperblockID()
				s.Binds = append(s.Binds, sim.Bind{PodUID: p.PodUID, Superblock: p.superblock})
				served = true
			}
		})
	}
	if served {
		r.agent.SetUses(r.kubelet.uses())
	}
}

func offer(fs *snapshot.FileSystem, readOnly bool) (path, instance string) {
	switch {
	case fs == nil || !fs.Ready || fs.Unmounting:
		return "", ""
	case readOnly:
		return fs.ReadOnlyPath, fs.ReadOnlyInstance
	}
	return cmp.Or(fs.VolumePath, fs.Path), fs.Instance
}
