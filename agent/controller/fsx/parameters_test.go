package fsx

import (
	"maps"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/fsx"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

const (
	testSubnet = "subnet-0123456789abcdef0"
	// testData is in the bucket that the documented policy names.
	testData = "s3://example-training-data/train"
)

// classParameters reads "key=value key=value", and adds a subnet.
func classParameters(text string) map[string]string {
	values := map[string]string{"subnetId": testSubnet}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return values
}

const (
	hddClass        = "deploymentType=PERSISTENT_1 storageType=HDD driveCacheType=NONE "
	persistentClass = "deploymentType=PERSISTENT_2 perUnitStorageThroughput=250 "
)

func TestRefusalsNameTheRule(t *testing.T) {
	for class, want := range map[string]string{
		"subnetId=": "subnetId is missing",
		"subnetId=subnet-00000000,subnet-11111111":    "write one subnet",
		"securityGroupIds=sg-00000000;sg-11111111":    "with commas between",
		"deploymentType=PERSISTENT":                   "write one of [SCRATCH_1",
		"deploymenttype=PERSISTENT_2":                 "write deploymentType",
		"securityGroupId=sg-00000000":                 "write securityGroupIds",
		"fileSystemTypeVersion=2.1":                   "write one of [2.10",
		"perUnitStorageThroughput=200MB/s":            "with no unit",
		"perUnitStorageThroughput=200":                "needs a persistent deploymentType, not SCRATCH_1",
		"kmsKeyId=alias/a":                            "kmsKeyId needs a persistent",
		"efaEnabled=yes":                              `write "true" or "false"`,
		"deploymentType=PERSISTENT_1":                 "one of [50 100 200]",
		"storageType=HDD":                             "HDD needs deploymentType PERSISTENT_1",
		"storageType=INTELLIGENT_TIERING":             "attach it by ID",
		"driveCacheType=READ":                         "needs storageType HDD",
		"weeklyMaintenanceStartTime=0:09:00":          "where Monday is 1",
		"extraTags=a":                                 "write key=value",
		"extraTags=a=1,a=2":                           "two values",
		"extraTags=lustre-agent.io/volume=pvc-1":      "are reserved",
		"s3ImportPath=bucket":                         "write s3://bucket",
		"s3ExportPath=s3://bucket":                    "needs s3ImportPath",
		"automaticBackupRetentionDays=7":              "need a persistent",
		"s3ImportPath=s3://one s3ExportPath=s3://two": "must be in the bucket of s3ImportPath, one",
		"s3ImportPath=s3://one autoExportPolicy=NEW":  "autoExportPolicy needs deploymentType PERSISTENT_2",

		hddClass + "perUnitStorageThroughput=200":                                          "one of [12 40]",
		persistentClass + "fileSystemTypeVersion=2.10":                                     "2.12 or 2.15",
		persistentClass + "efaEnabled=true":                                                "needs a metadataConfigurationMode",
		persistentClass + "metadataIops=1500":                                              "needs metadataConfigurationMode USER_PROVISIONED",
		persistentClass + "metadataConfigurationMode=USER_PROVISIONED metadataIops=9000":   "1500, 3000, 6000",
		persistentClass + "metadataConfigurationMode=AUTOMATIC fileSystemTypeVersion=2.12": "needs fileSystemTypeVersion 2.15",
		persistentClass + "s3ImportPath=s3://one s3ExportPath=s3://one/out":                "to one path",
		persistentClass + "s3ImportPath=s3://one automaticBackupRetentionDays=1":           "cannot have backups",
		persistentClass + "automaticBackupRetentionDays=91":                                "write 0 to 90",
	} {
		if _, err := parseParameters(classParameters(class)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want an error with %q", class, err, want)
		}
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	clean, err := parseParameters(classParameters("deploymentType=SCRATCH_2 securityGroupIds=sg-00000000,sg-11111111 extraTags=a=1,b=x=y weeklyMaintenanceStartTime=7:09:30"))
	check(t, err)
	typed, err := parseParameters(map[string]string{
		"subnetId": " " + testSubnet + "\n", "deploymentType": "scratch_2", "securityGroupIds": "sg-00000000, sg-11111111,",
		"extraTags": "a = 1, b=x=y", "kmsKeyId": "", "csi.storage.k8s.io/fstype": "lustre", "weeklyMaintenanceStartTime": "7:0930",
	})
	if err != nil || !reflect.DeepEqual(typed, clean) || clean.tags["b"] != "x=y" {
		t.Errorf("got %+v, %v; want %+v", typed, err, clean)
	}
}

func TestCapacityIsRoundedUp(t *testing.T) {
	for _, tt := range []struct {
		class, size string
		want        int32
	}{
		{"", "0", 1200}, {"", "1Gi", 1200}, {"", "1200Gi", 1200}, {"", "1288490188801", 2400}, {"", "2401Gi", 3600}, {"", "3601Gi", 7200},
		{"deploymentType=SCRATCH_2", "1.2Ti", 2400},
		{"deploymentType=SCRATCH_2", "3600Gi", 4800},
		{hddClass + "perUnitStorageThroughput=12", "1Gi", 6000},
		{hddClass + "perUnitStorageThroughput=40", "1801Gi", 3600},
		{persistentClass + "efaEnabled=true metadataConfigurationMode=AUTOMATIC", "1200Gi", 19200},
		{"", "7Ei", 0}, {"", "1e30", 0},
	} {
		p, err := parseParameters(classParameters(tt.class))
		check(t, err)
		if got, err := p.roundUp(resource.MustParse(tt.size)); got != tt.want || (err != nil) != (tt.want == 0) {
			t.Errorf("%s of %q = %d, %v; want %d", tt.size, tt.class, got, err, tt.want)
		}
	}
}

// localAPI starts the stand-in, with the IAM policy of the docs, and points the SDK's environment at it.
func localAPI(t *testing.T) *fsxserver.Server {
	policy, err := fsxserver.DocumentedPolicy(testCluster)
	check(t, err)
	api := &fsxserver.Server{Policy: policy}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	for _, variable := range fsxserver.Environment(server.URL) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return api
}

func localCloud(t *testing.T) (*cloud, *fsxserver.Server) {
	api := localAPI(t)
	return newCloud(t.Context(), quickAWSConfig(t)), api
}

func TestEveryParameterReachesFSx(t *testing.T) {
	c, api := localCloud(t)
	for class, want := range map[string]fsxserver.FileSystem{
		"": {FileSystemTypeVersion: "2.15", StorageType: "SSD", StorageCapacity: 1200, LustreConfiguration: &fsxserver.Lustre{DeploymentType: "SCRATCH_1"}},
		"deploymentType=PERSISTENT_1 storageType=HDD driveCacheType=READ perUnitStorageThroughput=12 fileSystemTypeVersion=2.12 kmsKeyId=alias/k " +
			"securityGroupIds=sg-00000000,sg-11111111 automaticBackupRetentionDays=7 dailyAutomaticBackupStartTime=03:00 copyTagsToBackups=true " +
			"dataCompressionType=LZ4 weeklyMaintenanceStartTime=7:09:00 extraTags=team=a": {
			FileSystemTypeVersion: "2.12", StorageType: "HDD", StorageCapacity: 6000, KMSKeyID: "alias/k", SecurityGroupIDs: []string{"sg-00000000", "sg-11111111"},
			Tags: []fsxserver.Tag{{Key: "team", Value: "a"}},
			LustreConfiguration: &fsxserver.Lustre{
				DeploymentType: "PERSISTENT_1", DriveCacheType: "READ", PerUnitStorageThroughput: new(12), AutomaticBackupRetentionDays: 7,
				DailyAutomaticBackupStartTime: "03:00", CopyTagsToBackups: true, DataCompressionType: "LZ4", WeeklyMaintenanceStartTime: "7:09:00",
			},
		},
		importingClass + "s3ExportPath=" + testData + "/out autoImportPolicy=NEW dailyAutomaticBackupStartTime=03:00": {
			FileSystemTypeVersion: "2.15", StorageType: "SSD", StorageCapacity: 1200,
			LustreConfiguration: &fsxserver.Lustre{DeploymentType: "SCRATCH_2", DataRepositoryConfiguration: &fsxserver.Repository{
				Lifecycle: "CREATING", ImportPath: testData, ExportPath: testData + "/out", AutoImportPolicy: "NEW",
			}},
		},
		persistentClass + "efaEnabled=true metadataConfigurationMode=USER_PROVISIONED metadataIops=24000": {
			FileSystemTypeVersion: "2.15", StorageType: "SSD", StorageCapacity: 19200,
			LustreConfiguration: &fsxserver.Lustre{
				DeploymentType: "PERSISTENT_2", PerUnitStorageThroughput: new(250), EfaEnabled: true,
				MetadataConfiguration: &fsxserver.Metadata{Mode: "USER_PROVISIONED", Iops: 24000},
			},
		},
	} {
		p, err := parseParameters(classParameters(class))
		check(t, err)
		capacity, err := p.roundUp(resource.MustParse("1Gi"))
		check(t, err)
		request := p.createRequest("", capacity, owner{testCluster, "v"}.tags("ns/claim", p.tags))
		request.ClientRequestToken = nil
		_, err = c.create(t.Context(), request)
		check(t, err)

		got := api.FileSystems()[api.Created()-1]
		want.ID, want.DNSName, want.CreationTime, want.LustreConfiguration.MountName = got.ID, got.DNSName, got.CreationTime, got.LustreConfiguration.MountName
		want.ResourceARN = got.ResourceARN
		want.FileSystemType, want.Lifecycle, want.SubnetIDs = "LUSTRE", "CREATING", []string{testSubnet}
		want.Tags = append([]fsxserver.Tag{{Key: "Name", Value: "ns/claim"}, {Key: tagClaim, Value: "ns/claim"}, {Key: tagCluster, Value: testCluster}, {Key: tagVolume, Value: "v"}}, want.Tags...)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v %+v\nwant %+v %+v", class, got, got.LustreConfiguration, want, want.LustreConfiguration)
		}
	}
}

func FuzzParseParameters(f *testing.F) {
	f.Add(persistentClass + "s3ImportPath=s3://a-b/c extraTags=a=b,c=d")
	f.Add(hddClass + "perUnitStorageThroughput=12 securityGroupIds=sg-00000000,")
	f.Fuzz(func(t *testing.T, class string) {
		var requests []*sdk.CreateFileSystemInput
		for range 2 {
			p, err := parseParameters(classParameters(class))
			if err != nil {
				return
			}
			if slices.ContainsFunc(slices.Collect(maps.Keys(p.tags)), func(key string) bool { return strings.HasPrefix(key, tagPrefix) }) {
				t.Fatalf("a class may set an ownership tag: %v", p.tags)
			}
			requests = append(requests, p.createRequest("token", 1200, owner{}.tags("ns/claim", p.tags)))
		}
		if !reflect.DeepEqual(requests[0], requests[1]) {
			t.Fatalf("one class gives two requests: %+v and %+v", requests[0], requests[1])
		}
	})
}
