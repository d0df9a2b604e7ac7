package fsx

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

// These tests hold the controller's rules against the stand-in's, which come from AWS's documentation.

var baseClasses = []string{
	"deploymentType=SCRATCH_1",
	"deploymentType=SCRATCH_2",
	"deploymentType=PERSISTENT_1 perUnitStorageThroughput=50",
	hddClass + "perUnitStorageThroughput=12",
	hddClass + "perUnitStorageThroughput=40",
	persistentClass,
	persistentClass + "metadataConfigurationMode=AUTOMATIC efaEnabled=true",
}

// relatedSettings are those whose validity depends on other settings.
var relatedSettings = []string{
	"", "kmsKeyId=k", "fileSystemTypeVersion=2.10", "fileSystemTypeVersion=2.12", "efaEnabled=true",
	"storageType=HDD", "storageType=INTELLIGENT_TIERING", "driveCacheType=", "driveCacheType=READ",
	"perUnitStorageThroughput=", "perUnitStorageThroughput=12", "perUnitStorageThroughput=200", "perUnitStorageThroughput=1000",
	"metadataConfigurationMode=AUTOMATIC", "metadataConfigurationMode=USER_PROVISIONED",
	"metadataIops=3000", "metadataIops=9000", "metadataIops=192000", "metadataIops=204000",
	"automaticBackupRetentionDays=90", "automaticBackupRetentionDays=91", "copyTagsToBackups=true",
	"s3ImportPath=" + testData, "s3ExportPath=" + testData + "/out", "s3ExportPath=s3://other",
	"autoImportPolicy=NEW_CHANGED_DELETED", "autoExportPolicy=NEW",
}

// edgeSettings are on either side of the limits of a single value.
func edgeSettings() []string {
	const backups = "automaticBackupRetentionDays=1 "
	settings := []string{
		"weeklyMaintenanceStartTime=7:23:59", "weeklyMaintenanceStartTime=7:2359", "weeklyMaintenanceStartTime=8:00:00",
		backups + "dailyAutomaticBackupStartTime=0300", backups + "dailyAutomaticBackupStartTime=24:00",
		"s3ImportPath=" + testData + "/é", "s3ImportPath=data",
		"extraTags=a=", "extraTags=é=@+", "extraTags=a=#", "extraTags=aws:a=1", "extraTags=Name=mine",
	}
	for over := range 2 {
		var tags, groups []string
		for i := range 46 + over {
			tags = append(tags, fmt.Sprintf("k%d=v", i))
		}
		for i := range 50 + over {
			groups = append(groups, fmt.Sprintf("sg-%08d", i))
		}
		settings = append(settings,
			"extraTags="+strings.Join(tags, ","),
			"securityGroupIds="+strings.Join(groups, ","),
			"subnetId=subnet-"+strings.Repeat("0", 8-over),
			"subnetId=subnet-"+strings.Repeat("0", 17+over),
			"securityGroupIds=sg-"+strings.Repeat("0", 17+over),
			"kmsKeyId="+strings.Repeat("k", 2048+over),
			"extraTags="+strings.Repeat("é", 128+over)+"=v",
			"extraTags=k="+strings.Repeat("é", 256+over),
			"s3ImportPath="+testData+"/"+strings.Repeat("p", 4356-len(testData)+over),
		)
	}
	return settings
}

// ownRules are parts of the refusals for which AWS documents no rule. Nearly all stop a setting from doing nothing.
var ownRules = []string{
	"perUnitStorageThroughput needs a persistent",
	"driveCacheType READ needs storageType HDD",
	"copyTagsToBackups need a persistent",
	"cannot have backups", // copyTagsToBackups alone, with an association
	"metadataIops needs metadataConfigurationMode",
	"USER_PROVISIONED needs a metadataIops",
	"needs s3ImportPath",
	"autoExportPolicy needs deploymentType PERSISTENT_2",
	"imports from and exports to one path",
}

// submit makes the calls that a claim of this class leads to, and returns the file system's ID.
func submit(t *testing.T, c *cloud, api *fsxserver.Server, p parameters, capacityGiB int32) (string, error) {
	tags := owner{testCluster, "v"}.tags("ns/claim", p.tags)
	fs, err := c.create(t.Context(), p.createRequest(fmt.Sprint("call-", api.Calls("")), capacityGiB, tags))
	if err != nil {
		return "", err
	}
	id := aws.ToString(fs.FileSystemId)
	api.Change(id, func(fs *fsxserver.FileSystem) { fs.Lifecycle = "AVAILABLE" })
	if p.needsAssociation() {
		_, err = c.associate(t.Context(), p.associationRequest(id, tags))
	}
	return id, err
}

func TestTheRulesAgreeWithTheAPI(t *testing.T) {
	c, api := localCloud(t)
	settings := edgeSettings()
	for i, first := range relatedSettings {
		for _, second := range relatedSettings[i:] {
			settings = append(settings, first+" "+second)
		}
	}
	needed := map[string]bool{}
	for _, base := range baseClasses {
		for _, setting := range settings {
			class := base + " " + setting
			p, ours := parseParameters(classParameters(class))
			capacity, err := p.roundUp(resource.MustParse("1Gi"))
			check(t, err)
			_, theirs := submit(t, c, api, p, capacity)
			if ours == nil && theirs != nil {
				t.Errorf("%.200s: we accept it, and the API says %v", class, theirs)
			}
			if ours == nil || theirs != nil {
				continue
			}
			for problem := range strings.SplitSeq(ours.Error(), "; ") {
				i := slices.IndexFunc(ownRules, func(rule string) bool { return strings.Contains(problem, rule) })
				if i < 0 {
					t.Errorf("%.200s: the API accepts it, and we say %.200s", class, problem)
					continue
				}
				needed[ownRules[i]] = true
			}
		}
	}
	for _, rule := range ownRules {
		if !needed[rule] {
			t.Errorf("%q is listed as our own rule, but the API never differed", rule)
		}
	}
}

func TestSizesAreTheSmallestThatTheAPITakes(t *testing.T) {
	c, api := localCloud(t)
	rapid.Check(t, func(rt *rapid.T) {
		p, err := parseParameters(classParameters(rapid.SampledFrom(baseClasses).Draw(rt, "class")))
		check(t, err)
		wanted := rapid.Int32Range(1, 50000).Draw(rt, "GiB")
		capacity, err := p.roundUp(quantityOf(wanted))
		check(t, err)
		id, err := submit(t, c, api, p, capacity)
		if err != nil || capacity < wanted {
			rt.Fatalf("%d GiB is rounded to %d; the API says %v", wanted, capacity, err)
		}
		const commonStep = 600
		for smaller := capacity - commonStep; smaller >= wanted; smaller -= commonStep {
			if _, err := submit(t, c, api, p, smaller); err == nil {
				rt.Fatalf("%d GiB is rounded to %d, but the API takes %d", wanted, capacity, smaller)
			}
		}

		fs, err := c.describe(t.Context(), id)
		check(t, err)
		grown, err := shapeOf(fs).roundUp(quantityOf(capacity + 1))
		check(t, err)
		if err := c.grow(t.Context(), fs, ownerOf(fs), grown, "grow-"+id); (err != nil) != (p.deployment == scratch1) {
			rt.Fatalf("to growing %s from %d to %d GiB the API says %v", p.deployment, capacity, grown, err)
		}
	})
}
