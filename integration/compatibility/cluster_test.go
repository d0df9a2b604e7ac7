package compatibility

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/fleet"
	"github.com/lustre-agent/lustre-agent/agent/kube/report"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const (
	directoryInode = 4711
	orderedClaim   = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ordered},
  spec: {storageClassName: fsx, accessModes: [ReadWriteMany], resources: {requests: {storage: 2400Gi}}}}`
)

// One version's programs are killed in the middle of their work, and another's must carry on.
func TestClusterIsTakenOver(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, now version) {
		t.Run("upgrade", func(t *testing.T) {
			before, after := handOverCluster(t, release, now)
			reportBreaks(t, before.lostIn(after))
		})
		t.Run("roll-back", func(t *testing.T) { handOverCluster(t, now, release) })
	})
}

// handOverCluster returns what only a cluster shows of each version: the controller's metrics, and `fleet`'s JSON.
func handOverCluster(t *testing.T, writer, reader version) (writerFacts, readerFacts facts) {
	s := newSite(t)
	s.installCRDs(writer)
	// The controller's metric shows only while there is a file system that nothing refers to.
	s.fsx.Add(fsxserver.FileSystem{Tags: []fsxserver.Tag{{Key: "lustre-agent.io/cluster", Value: clusterID}}})
	s.kubectl("apply", "--filename", nodeConfig, "--filename", "testdata/claims.yaml")
	stopAgent := s.startAgent(writer)
	stopController := s.startController(writer)
	s.finishDirectory()
	volumes := map[string]*corev1.PersistentVolume{}
	for _, claim := range []string{"scratch-rwx", "scratch-rox", "directory", "delivered"} {
		volumes[claim] = s.awaitVolume(claim)
	}
	writerFacts = s.controllerMetrics()
	s.leaveOrderOpen()
	s.awaitNode("a ready node", func(node *corev1.Node) bool { return node.Labels[v1.LabelReady] == "true" })
	stopAgent()
	stopController()
	mounts := world(t, s.nodeDir).Mounts

	// CRDs are upgraded, and never rolled back.
	s.installCRDs(today(t))
	s.checkResourcesAreValid()
	writerFacts.addFields("JSON of fleet ", s.checkReport(writer))
	fleetJSON := s.checkReport(reader)
	s.startController(reader)
	s.checkAgentCarriesOn(reader)
	if now := world(t, s.nodeDir).Mounts; len(now) != 1 || now["/mnt/lustre/scratch"].ID != mounts["/mnt/lustre/scratch"].ID {
		t.Errorf("the mounts are %s; want them as they were: %s", encode(now), encode(mounts))
	}
	s.checkOrderIsFinished()
	s.checkVolumesAreKept(volumes)
	readerFacts = s.controllerMetrics()
	readerFacts.addFields("JSON of fleet ", fleetJSON)
	s.checkDirectoryIsReclaimed()
	s.checkFileSystemIsReclaimed(volumes["delivered"])
	return writerFacts, readerFacts
}

// awaitErrand returns the directory work that the controller has given to the node.
func (s *site) awaitErrand(action errand.Action) (found *errand.Errand) {
	s.t.Helper()
	s.awaitNode("an errand to "+string(action), func(node *corev1.Node) bool {
		for _, uid := range errand.Claims(node.Annotations) {
			found, _ = errand.Read(node.Annotations, uid)
		}
		return found != nil && found.Action == action
	})
	return found
}

// finishDirectory answers in the node's place, since a simulated node makes no directories.
func (s *site) finishDirectory() {
	work := s.awaitErrand(errand.Make)
	outcome := errand.Outcome{Version: 1, Errand: work.ID(), Made: claimdir.Made{Inode: directoryInode}}
	s.kubectl("annotate", "node/node", "lustre-agent.io/directory-result."+work.Directory.Name+"="+encode(outcome))
}

// leaveOrderOpen leaves a file system half made. The class goes, so that only the order says what was asked for.
func (s *site) leaveOrderOpen() {
	s.fsx.Misbehave(func(f *fsxserver.Faults) { f.Frozen = true })
	lab.Check(s.t, s.Apply(orderedClaim))
	cluster.Eventually(s.t, func() error {
		if s.fsx.Created() < 3 {
			return errors.New("FSx has not been asked for the second claim's file system")
		}
		return nil
	})
	s.kubectl("delete", "storageclass/fsx")
}

// checkResourcesAreValid offers the stored resources to the present CRDs under new names.
// The API server would excuse a field that an update leaves as it was.
func (s *site) checkResourcesAreValid() {
	stored := decode(s.t, s.kubectl("get", "lustrefilesystems,lustreclientconfigs", "--output=json"))
	for _, item := range asList(stored["items"]) {
		resource := asObject(item)
		resource["metadata"] = object{"generateName": "copy-"}
		cmd := s.Command("kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-")
		cmd.Stdin = strings.NewReader(encode(resource))
		_, err := output(cmd)
		lab.Check(s.t, err)
	}
}

// checkReport has a version's `fleet` read the report that the last agent left on the Node. It returns the JSON.
func (s *site) checkReport(v version) object {
	out, err := output(s.Command(v.agent(s.t), "fleet", "--output=json"))
	lab.Check(s.t, err)
	var overview fleet.Overview
	lab.Check(s.t, json.Unmarshal([]byte(out), &overview))
	if nodes := overview.Nodes; len(nodes) != 1 || !nodes[0].Simulated || !nodes[0].FileSystems["scratch"].Ready {
		s.t.Errorf("%s's fleet says %s; want one simulated node with scratch ready", v.name, out)
	}
	return decode(s.t, out)
}

func (s *site) checkAgentCarriesOn(reader version) {
	// Only a new agent that has checked the node puts this label back.
	s.kubectl("label", "node/node", v1.LabelClientVersion+"-")
	s.startAgent(reader)
	s.awaitNode("a ready node with no problems", func(node *corev1.Node) bool {
		r, err := report.Read(node)
		return err == nil && len(r.Problems) == 0 && node.Labels[v1.LabelClientVersion] != "" && node.Labels[v1.LabelReady] == "true"
	})
}

func (s *site) checkOrderIsFinished() {
	s.fsx.Misbehave(func(f *fsxserver.Faults) { f.Frozen = false })
	pv := s.awaitVolume("ordered")
	if size := pv.Spec.Capacity.Storage().String(); size != "2400Gi" || s.fsx.Created() != 3 {
		s.t.Errorf("the volume has %s, and FSx made %d file systems; want 2400Gi, and no fourth", size, s.fsx.Created())
	}
	options := s.kubectl("get", "lustrefilesystems.lustre-agent.io/"+pv.Name, "--output=jsonpath={.spec.mountOptions}")
	// An order that the first release took has no nosuid and nodev.
	if options != `["flock","noatime"]` && options != `["flock","noatime","nosuid","nodev"]` {
		s.t.Errorf("the ordered file system has the mount options %s; want those of the deleted class", options)
	}
}

// checkVolumesAreKept takes the volumes of each claim, as they were before the hand-over.
func (s *site) checkVolumesAreKept(before map[string]*corev1.PersistentVolume) {
	directory := strings.TrimPrefix(before["directory"].Name, "pvc-")
	wanted := map[string]volume.Volume{
		"scratch-rwx": {FileSystem: "scratch", Grant: volume.GrantResource, Subdirectory: "projects/a"},
		"scratch-rox": {FileSystem: "scratch", Grant: volume.GrantResource, Subdirectory: "projects/a", ReadOnly: true},
		"directory":   {FileSystem: "scratch", Grant: volume.GrantVolume, Subdirectory: "claims/" + directory},
		"delivered":   {FileSystem: before["delivered"].Name, Grant: volume.GrantVolume},
	}
	for _, claim := range slices.Sorted(maps.Keys(before)) {
		was, now := before[claim], s.awaitVolume(claim)
		if now.UID != was.UID || now.DeletionTimestamp != nil || !reflect.DeepEqual(now.Spec, was.Spec) {
			s.t.Errorf("claim %s has the volume %s; want it as it was: %s", claim, encode(now), encode(was))
		}
		want := wanted[claim]
		want.Namespace = "default"
		if got, err := volume.FromPersistentVolume(now); got != want || err != nil {
			s.t.Errorf("the volume of claim %s reads as %+v, %v; want %+v", claim, got, err, want)
		}
	}
}

func (s *site) checkDirectoryIsReclaimed() {
	s.kubectl("delete", "--wait=false", "persistentvolumeclaim/directory")
	if work := s.awaitErrand(errand.Remove); work.FileSystem != "scratch" || work.Directory.Inode != directoryInode {
		s.t.Errorf("the node is told %+v; want the removal of inode %d of scratch", work, directoryInode)
	}
}

func (s *site) checkFileSystemIsReclaimed(pv *corev1.PersistentVolume) {
	s.kubectl("delete", "--wait=false", "persistentvolumeclaim/delivered")
	await(s, "/api/v1/persistentvolumes", pv.Name+" gone", func(list *corev1.PersistentVolumeList) bool {
		return !slices.ContainsFunc(list.Items, func(other corev1.PersistentVolume) bool { return other.Name == pv.Name })
	})
	if left := s.fsx.FileSystems(); len(left) != 2 {
		s.t.Errorf("FSx has %s; want only the orphan and the ordered file system", encode(left))
	}
}

// controllerMetrics scrapes the controller's own metrics, which the release's reference page does not list.
func (s *site) controllerMetrics() facts {
	found := facts{}
	cluster.Eventually(s.t, func() error {
		response, err := http.Get("http://" + s.metricsAddress + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(response.Body)
		if err != nil || families["lustre_agent_fsx_orphan"] == nil {
			return errors.Join(err, errors.New("the controller does not serve lustre_agent_fsx_orphan"))
		}
		for name, family := range families {
			if !strings.HasPrefix(name, "lustre_agent_") {
				continue
			}
			var labels []string
			for _, label := range family.GetMetric()[0].GetLabel() {
				labels = append(labels, label.GetName())
			}
			found.addMetric(name, strings.ToLower(family.GetType().String()), labels)
		}
		return nil
	})
	return found
}
