package fsx

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"

	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
	"github.com/lustre-agent/lustre-agent/internal/fsxclass"
)

func TestTheDocumentedPolicyAllowsNoChangeToOtherFileSystems(t *testing.T) {
	c, api := localCloud(t)
	ctx := t.Context()
	api.Add(fsxserver.FileSystem{})
	api.Add(fsxserver.FileSystem{Tags: []fsxserver.Tag{{Key: tagCluster, Value: "another"}}})
	ours := owner{testCluster, "pvc-1"}.tags("ns/claim", nil)
	for _, fs := range api.FileSystems() {
		refusals := map[string]error{}
		_, refusals["tag"] = c.api.TagResource(ctx, &sdk.TagResourceInput{ResourceARN: &fs.ResourceARN, Tags: ours})
		_, refusals["grow"] = c.api.UpdateFileSystem(ctx, &sdk.UpdateFileSystemInput{FileSystemId: &fs.ID, StorageCapacity: aws.Int32(4800)})
		_, refusals["link"] = c.api.CreateDataRepositoryAssociation(ctx, parameters{importPath: testData}.associationRequest(fs.ID, ours))
		_, refusals["export"] = c.api.CreateDataRepositoryTask(ctx, &sdk.CreateDataRepositoryTaskInput{
			FileSystemId: &fs.ID, Type: types.DataRepositoryTaskTypeExport, Report: &types.CompletionReport{Enabled: new(false)},
		})
		_, refusals["delete"] = c.api.DeleteFileSystem(ctx, &sdk.DeleteFileSystemInput{FileSystemId: &fs.ID})
		for change, err := range refusals {
			if err == nil || !strings.Contains(err.Error(), "AccessDenied") {
				t.Errorf("%s a file system with the tags %v: %v; want AccessDenied", change, fs.Tags, err)
			}
		}
	}
}

func TestTheFirstReleasesPolicyServesAllButTheExport(t *testing.T) {
	w := newWorld(t)
	text, err := os.ReadFile("testdata/first-release-policy.json")
	check(t, err)
	w.api.Policy = &fsxserver.Policy{}
	check(t, json.Unmarshal(text, w.api.Policy))

	pv := w.releaseWrittenVolume(importingClass, fsxserver.Faults{})
	if events := w.events(); strings.Contains(events, "PersistentVolumeClaim Warning") {
		t.Errorf("want no warning about the claim, got:\n%s", events)
	}
	w.awaitEvent("Warning ExportFailed", "may not call fsx:CreateDataRepositoryTask")
	w.between = func() {}
	w.patch(pv, `{"metadata":{"annotations":{%q:"false"}}}`, exportKey)
	w.awaitNothingLeft()
}

func TestAFileSystemWithNoRoomForATagIsStillDelivered(t *testing.T) {
	var tags []string
	for i := range fsxclass.MaxExtraTags {
		tags = append(tags, fmt.Sprintf("key%d=value", i))
	}
	w := newWorld(t)
	w.addClass("extraTags=" + strings.Join(tags, ","))
	w.start(0)
	w.awaitBound(w.addClaim())
	w.awaitEvent("PersistentVolumeClaim Warning NotTagged", deliveredKey, "at most 50 tags")
}
