package volumes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
	"github.com/lustre-agent/lustre-agent/agent/fleet/cli"
	"github.com/lustre-agent/lustre-agent/agent/kube"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/internal/ourclass"
	"github.com/lustre-agent/lustre-agent/internal/usage"
)

// meteredTeam is a namespace, a file system and a node of one name, and a tenant who may only list the claims there.
// The test answers for the node, since only real Lustre has figures; integration/node shows that those are right.
type meteredTeam struct {
	rig
	name       string
	kubeconfig string
}

func (r rig) newMeteredTeam(name string) meteredTeam {
	node := &corev1.Node{ObjectMeta: meta("", name)}
	node.Labels = map[string]string{v1.FileSystemLabel(name): v1.FileSystemReady, v1.FileSystemLabel(name + "-nfs"): v1.FileSystemReady}
	r.create(namespace(name), node, fileSystem(name, map[string]v1.NamespaceAccess{name: {ClaimName: "whole"}}), nfsFileSystem(name+"-nfs", nil))
	r.Cleanup(func() { r.must(r.api.Delete(context.Background(), node)) })
	for _, command := range []string{"create role lister --verb=list --resource=persistentvolumeclaims", "create rolebinding lister --role=lister --user=tenant"} {
		_, err := shared.Kubectl(strings.Fields(command + " --namespace=" + name)...)
		r.must(err)
	}
	tenant, err := shared.User("tenant")
	r.must(err)
	return meteredTeam{r, name, cluster.WriteKubeconfig(r, tenant)}
}

// claimWith makes a claim, and a class of the same name for it.
func (m meteredTeam) claimWith(name string, parameters map[string]string) *corev1.PersistentVolumeClaim {
	claim := newClaim(m.name, name, name)
	m.create(&storagev1.StorageClass{ObjectMeta: meta("", name), Provisioner: v1.DriverName, Parameters: parameters}, claim)
	return claim
}

func (m meteredTeam) answer(changes errand.Changes) {
	m.Helper()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": changes}})
	m.must(err)
	m.must(m.api.Patch(m.Context(), &corev1.Node{ObjectMeta: meta("", m.name)}, client.RawPatch(types.MergePatchType, patch)))
}

// finish answers the claim's errand, and returns it with the volume as it was before the answer.
func (m meteredTeam) finish(claim *corev1.PersistentVolumeClaim, made claimdir.Made) (*errand.Errand, *corev1.PersistentVolume) {
	m.Helper()
	var posted *errand.Errand
	node := &corev1.Node{ObjectMeta: meta("", m.name)}
	m.await(node, "an errand", func() bool {
		posted, _ = errand.Read(node.Annotations, string(claim.UID))
		return posted != nil
	})
	unmade := &corev1.PersistentVolume{ObjectMeta: meta("", ourclass.VolumeName(claim.UID))}
	m.must(m.read(unmade))
	outcome, err := json.Marshal(errand.Outcome{Version: 1, Errand: posted.ID(), Made: made})
	m.must(err)
	m.answer(errand.Changes{"lustre-agent.io/directory-result." + string(claim.UID): new(string(outcome))})
	m.awaitBound(m.name, claim.Name)
	return posted, unmade
}

// answerSurveys answers until each of the labels has been asked about.
func (m meteredTeam) answerSurveys(readings map[string]claimdir.Measured) {
	m.Helper()
	node := &corev1.Node{ObjectMeta: meta("", m.name)}
	unasked := maps.Clone(readings)
	for len(unasked) > 0 {
		var survey *errand.Survey
		m.await(node, "a survey", func() bool {
			var findings *errand.Findings
			survey, findings = errand.ReadSurvey(node.Annotations, errand.SurveyKey(m.name))
			return survey != nil && findings == nil
		})
		var findings errand.Findings
		for _, d := range survey.Directories {
			measured, expected := readings[d.Claim]
			if !expected {
				m.Fatalf("the node is asked about %+v, which it cannot measure", d)
			}
			findings.Readings = append(findings.Readings, errand.Reading{Measured: measured})
			delete(unasked, d.Claim)
		}
		m.answer(errand.AnswerSurvey(*survey, findings))
	}
}

func (m meteredTeam) runUsage(args ...string) (string, error) {
	var out bytes.Buffer
	command := cli.NewCommand()
	command.SilenceErrors, command.SilenceUsage = true, true
	command.SetOut(&out)
	command.SetArgs(append([]string{"usage", "--kubeconfig", m.kubeconfig, "--namespace", m.name}, args...))
	err := command.ExecuteContext(m.Context())
	return out.String(), err
}

// awaitText waits until the text, with its blanks folded, has all of some words. A word that starts with "!" must be absent.
func (r rig) awaitText(text func() (string, error), words ...string) {
	r.Helper()
	cluster.Eventually(r, func() error {
		got, err := text()
		folded := strings.Join(strings.Fields(got), " ")
		for _, word := range words {
			if word, absent := strings.CutPrefix(word, "!"); strings.Contains(folded, word) == absent {
				err = errors.Join(err, fmt.Errorf("%q should be there: %t, in\n%s", word, !absent, got))
			}
		}
		return err
	})
}

func scrapeController() (string, error) {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String(), nil
}

// agentLink has the rights that the chart gives an agent in its own namespace.
func (r rig) agentLink() *kube.Link {
	config, err := shared.User("system:serviceaccount:default:lustre-agent")
	r.must(err)
	link, err := kube.New(config, kube.Options{Namespace: "default", Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	return link
}

func TestUsage(t *testing.T) {
	r := newRig(t)
	stop := r.startControllers(immortal)
	m := r.newMeteredTeam("metered")
	screen := func() (string, error) { return m.runUsage() }

	striped := m.claimWith("striped", map[string]string{"fileSystem": m.name, "stripeCount": "4", "inodeLimit": "1k"})
	posted, unmade := m.finish(striped, claimdir.Made{Inode: 1, Project: 71, FileSystemBytes: 1 << 20})
	if want := (claimdir.Extras{Claim: "metered/striped", InodeLimit: 1000, Layout: "-c 4 -S 0"}); posted.Directory.Extras != want {
		t.Errorf("the node is told %+v; want %+v", posted.Directory.Extras, want)
	}
	_, pv := m.awaitBound(m.name, striped.Name)
	const record, projectID = "lustre-agent.io/directory", "lustre-agent.io/project-id"
	if unmade.Annotations[record] != "" || pv.Annotations[record] == "" || pv.Annotations[projectID] != "71" {
		t.Errorf("the volume had %v, and has %v; want a record that an earlier controller finds only now, and the project", unmade.Annotations, pv.Annotations)
	}
	m.awaitEvent(striped.Name, "LargerThanFileSystem: the claim asks for 1Gi, but all of file system metered holds only 1.0Mi")

	// The first release answers with an inode alone.
	early := m.claimWith("early-claim", map[string]string{"fileSystem": m.name})
	m.finish(early, claimdir.Made{Inode: 2})
	m.finish(m.claimWith("projectless", map[string]string{"fileSystem": m.name}), claimdir.Made{Inode: 3})
	m.finish(m.claimWith("exported", map[string]string{"fileSystem": m.name + "-nfs"}), claimdir.Made{Inode: 4})
	m.claimWith("misspelt", map[string]string{"fileSystem": m.name, "stripeSize": "100K"})
	m.awaitEvent("misspelt", `parameters.stripeSize: "100K" is not a stripe size; write a multiple of 64K`)
	m.claimWith("pooled", map[string]string{"fileSystem": m.name + "-nfs", "pool": "fast"})
	m.awaitEvent("pooled", "parameters.pool: metered-nfs is an NFSFileSystem, where a directory can have no quota or layout")
	m.awaitText(screen, "striped - unknown", "it has not been read yet")

	m.answerSurveys(map[string]claimdir.Measured{
		"metered/striped":     {Project: 71, Figure: &usage.Figure{UsedBytes: 768 << 20, LimitBytes: 1 << 30, UsedInodes: 950, LimitInodes: 1000}},
		"metered/early-claim": {Project: 72, Figure: &usage.Figure{UsedBytes: 256 << 20, LimitBytes: 1 << 30, UsedInodes: 5}},
		"metered/projectless": {NoFigure: "the directory has no project ID of its own"},
	})
	figures := []string{
		"striped metered 768.0Mi 1.0Gi 75% 950 1000 95%", "early-claim metered 256.0Mi 1.0Gi 25% 5 none -", "2 of 4 metered 1.0Gi 2.0Gi 50% 955 none -",
		"metered/projectless: no figure: the directory has no project ID", "metered/exported: no figure: NFS has no project quotas",
		"metered/whole: no figure: only a directory that a StorageClass made", "metered/misspelt, metered/pooled: no figure: the claim is not bound",
	}
	m.awaitText(screen, figures...)
	m.awaitText(func() (string, error) { return m.runUsage("-o", "json") }, `"projectId": 72, "usage": { "usedBytes": 268435456,`, `!"usedBytes": 0`)
	if _, err := m.runUsage("--all-namespaces"); err == nil || !strings.Contains(err.Error(), "you may not list the claims of the cluster") {
		t.Errorf("a tenant who asks for all namespaces gets %v", err)
	}
	_, earlyVolume := m.awaitBound(m.name, early.Name)
	m.await(earlyVolume, "a project ID", func() bool { return earlyVolume.Annotations[projectID] == "72" })
	node := &corev1.Node{ObjectMeta: meta("", m.name)}
	m.await(node, "no survey", func() bool { return len(errand.SurveyKeys(node.Annotations)) == 0 })

	link := r.agentLink()
	figureOnANode := func() *usage.Figure {
		return usage.NewCache(link.ReadConfigMap, slog.Default()).Figure(t.Context(), earlyVolume.Name)
	}
	if figure := figureOnANode(); figure == nil || figure.UsedBytes != 256<<20 {
		t.Errorf("a node gets the figure %+v", figure)
	}
	if _, err := link.ReadConfigMap(t.Context(), "another"); !apierrors.IsForbidden(err) {
		t.Errorf("a node that asks for another ConfigMap gets %v", err)
	}

	// The next leader has the figures with no new reading, and puts back one that was edited on the claim.
	stop()
	m.awaitText(scrapeController, "!lustre_agent_claim_")
	m.edit(striped, func() {
		striped.Annotations[usage.Annotation] = usage.Claim{Volume: pv.Name, Usage: &usage.Figure{}}.Encode()
	})
	r.startControllers(immortal)
	m.awaitText(scrapeController,
		`lustre_agent_claim_used_inodes{claim_name="striped",claim_namespace="metered",filesystem="metered"} 950`,
		`lustre_agent_claim_limit_bytes{claim_name="early-claim",claim_namespace="metered",filesystem="metered"} 1.073741824e+09`,
		`lustre_agent_namespace_used_inodes{claim_namespace="metered",filesystem="metered"} 955`,
		`lustre_agent_claim_usage_known{claim_name="exported",claim_namespace="metered",filesystem="metered-nfs"} 0`,
		`!used_bytes{claim_name="exported"`)
	m.awaitText(screen, figures...)

	m.delete(early)
	m.awaitText(scrapeController, `!claim_name="early-claim"`, `claim_name="striped"`)
	cluster.Eventually(t, func() error {
		if figure := figureOnANode(); figure != nil {
			return fmt.Errorf("the page still has %+v", figure)
		}
		return nil
	})
}

func TestOnlyTheControllerAsksForSurveys(t *testing.T) {
	r := newRig(t)
	node := &corev1.Node{ObjectMeta: meta("", "surveyor")}
	r.create(node)
	r.Cleanup(func() { r.must(r.api.Delete(context.Background(), node)) })
	r.must(shared.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: surveyor}, rules: [{apiGroups: [""], resources: [nodes], verbs: [patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: surveyor}, roleRef: {kind: ClusterRole, name: surveyor},
 subjects: [{kind: ServiceAccount, name: lustre-agent, namespace: default}]}`))
	config := rest.CopyConfig(shared.Config)
	config.Impersonate.UserName = "system:serviceaccount:default:lustre-agent"
	config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": {node.Name}}
	agent, err := kube.New(config, kube.Options{NodeName: node.Name})
	r.must(err)
	survey := errand.Survey{ID: "1", FileSystem: "scratch"}
	cluster.Eventually(t, func() error {
		// The policy takes a moment to come into force, and only a change is judged.
		survey.ID += "1"
		if err := agent.Annotate(t.Context(), errand.PostSurvey(survey)); err == nil || !strings.Contains(err.Error(), "only the controller") {
			return fmt.Errorf("an agent that posts a survey gets %v", err)
		}
		return nil
	})
	r.must(agent.Annotate(t.Context(), errand.AnswerSurvey(survey, errand.Findings{})))
}
