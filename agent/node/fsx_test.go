package node_test

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config"
	"github.com/lustre-agent/lustre-agent/agent/sim"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func TestAnFSxFileSystemIsMountedFromItsStatus(t *testing.T) {
	withRig(t, func(r *rig) {
		fs := fileSystem("a", mgs, func(s *v1.FileSystemSpec) { s.Source, s.FSx = "", &v1.FSxSource{FileSystemID: "fs-0123456789abcdef0"} })
		tell := func(version string) {
			if version != "" {
				fs.Status.FSx = &v1.FSxStatus{DNSName: "fs.fsx.test", MountName: "abc", LustreVersion: version, AvailabilityZone: "zone-a"}
			}
			r.agent.SetConfig(config.Set{FileSystems: []v1.LustreFileSystem{fs}, NodeLabels: map[string]string{"topology.kubernetes.io/zone": "zone-b"}})
		}
		r.start(false)
		tell("")
		r.awaitReason(time.Second, "a", snapshot.WaitingForSource)
		tell("2.10")
		if got := r.awaitReason(time.Second, "a", snapshot.VersionIncompatible); got.Counters.MountAttempts > 0 {
			t.Error("a mount was tried against a server that is too old")
		}
		tell("2.15")
		if got := r.awaitReason(2*time.Second, "a", snapshot.Mounted); !strings.Contains(got.Message, "in zone-a and this node in zone-b") {
			t.Errorf("%q has no hint about the zones", got.Message)
		}
	})
}

func TestOnlyASilentFSxServerBringsAdviceOnSNAT(t *testing.T) {
	withRig(t, func(r *rig) {
		r.outage(mgs, sim.Blackhole)
		r.start(false)
		r.configure(fileSystem("site", mgs), fileSystem("named", "fs-0123456789abcdef0.fsx.eu-west-1.amazonaws.com"),
			fileSystem("byid", mgs, func(s *v1.FileSystemSpec) {
				s.Source, s.FSx = "", &v1.FSxSource{FileSystemID: "fs-0123456789abcdef0", DNSName: "server.test", MountName: "abc"}
			}))
		for name, want := range map[string]bool{"site": false, "named": true, "byid": true} {
			next := r.awaitReason(time.Minute, name, snapshot.ServerUnreachable).Next
			if strings.Contains(next, "AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS") != want {
				t.Errorf("%s: the advice is %q; SNAT should be in it: %t", name, next, want)
			}
		}
	})
}
