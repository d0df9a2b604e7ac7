package fsxserver

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	subnetID = regexp.MustCompile(`^subnet-[0-9a-f]{8,}$`)

	throughputs = map[string][]int{
		"PERSISTENT_1 SSD": {50, 100, 200},
		"PERSISTENT_1 HDD": {12, 40},
		"PERSISTENT_2 SSD": {125, 250, 500, 1000},
	}
	// The capacity steps of HDD and of EFA file systems, by throughput.
	hddSteps = map[int]int{12: 6000, 40: 1800}
	efaSteps = map[int]int{125: 38400, 250: 19200, 500: 9600, 1000: 4800}
)

func (r *createRequest) setDefaults() {
	l := &r.LustreConfiguration
	r.StorageType, l.DeploymentType = cmp.Or(r.StorageType, "SSD"), cmp.Or(l.DeploymentType, "SCRATCH_1")
	version := "2.10"
	if l.MetadataConfiguration != nil {
		version = "2.15"
	} else if l.DeploymentType == "PERSISTENT_2" {
		version = "2.12"
	}
	r.FileSystemTypeVersion = cmp.Or(r.FileSystemTypeVersion, version)
}

func (r *createRequest) check() *Error {
	l := &r.LustreConfiguration
	persistent, second := strings.HasPrefix(l.DeploymentType, "PERSISTENT_"), l.DeploymentType == "PERSISTENT_2"
	backups := l.AutomaticBackupRetentionDays > 0 || l.CopyTagsToBackups || l.DailyAutomaticBackupStartTime != ""
	metadata := cmp.Or(l.MetadataConfiguration, &Metadata{})
	for _, rule := range []struct {
		broken        bool
		code, message string
	}{
		{r.FileSystemType != "LUSTRE", "BadRequest", "only LUSTRE is served"},
		{len(r.SubnetIDs) != 1 || !subnetID.MatchString(r.SubnetIDs[0]), "InvalidNetworkSettings", "exactly one subnet"},
		{slices.Contains(r.SecurityGroupIDs, ""), "InvalidNetworkSettings", "an empty security group"},
		{len(r.Tags) > 50, "BadRequest", "at most 50 tags"},
		{!slices.Contains([]string{"2.10", "2.12", "2.15"}, r.FileSystemTypeVersion), "BadRequest", "unknown version"},
		{second && r.FileSystemTypeVersion == "2.10", "BadRequest", "PERSISTENT_2 has no version 2.10"},
		{r.StorageType != "SSD" && (r.StorageType != "HDD" || l.DeploymentType != "PERSISTENT_1"), "BadRequest", "storage type not on offer"},
		{(r.StorageType == "HDD") != (l.DriveCacheType != ""), "BadRequest", "DriveCacheType goes with HDD"},
		{persistent != (l.PerUnitStorageThroughput != nil), "InvalidPerUnitStorageThroughput", "throughput goes with persistent types"},
		{persistent && !slices.Contains(throughputs[l.DeploymentType+" "+r.StorageType], l.throughput()), "InvalidPerUnitStorageThroughput", "throughput not on offer"},
		{!validCapacity(l, r.StorageType, r.StorageCapacity), "BadRequest", "capacity not on offer"},
		{!persistent && r.KMSKeyID != "", "BadRequest", "scratch types use the service's key"},
		{backups && (!persistent || l.ImportPath != ""), "BadRequest", "backups need a persistent type with no link to S3"},
		{l.AutomaticBackupRetentionDays > 90, "BadRequest", "backups are kept for at most 90 days"},
		{second && l.ImportPath != "", "BadRequest", "PERSISTENT_2 is linked by an association"},
		{l.ImportPath != "" && bucket(l.ImportPath) == "", "InvalidImportPath", "not an S3 path"},
		{l.ExportPath != "" && bucket(l.ExportPath) != bucket(l.ImportPath), "InvalidExportPath", "not the bucket of ImportPath"},
		{l.AutoImportPolicy != "" && l.ImportPath == "", "BadRequest", "AutoImportPolicy needs ImportPath"},
		{metadata.Mode != "" && (!second || r.FileSystemTypeVersion != "2.15"), "BadRequest", "a metadata mode needs PERSISTENT_2 and 2.15"},
		{metadata.Mode == "AUTOMATIC" && metadata.Iops != 0, "BadRequest", "AUTOMATIC takes no Iops"},
		{metadata.Mode == "USER_PROVISIONED" && !validIOPS(metadata.Iops), "BadRequest", "Iops not on offer"},
		{l.EfaEnabled && metadata.Mode == "", "BadRequest", "EFA needs a metadata mode"},
	} {
		if rule.broken {
			return refusal(rule.code, "%s", rule.message)
		}
	}
	return nil
}

func (l *Lustre) throughput() int { return *cmp.Or(l.PerUnitStorageThroughput, new(0)) }

func validCapacity(l *Lustre, storageType string, capacity int) bool {
	multipleOf := func(step int) bool { return step > 0 && capacity > 0 && capacity%step == 0 }
	switch {
	case l.EfaEnabled:
		return multipleOf(efaSteps[l.throughput()])
	case storageType == "HDD":
		return multipleOf(hddSteps[l.throughput()])
	case l.DeploymentType == "SCRATCH_1":
		return capacity == 1200 || capacity == 2400 || multipleOf(3600)
	}
	return capacity == 1200 || multipleOf(2400)
}

func validIOPS(iops int) bool {
	return iops == 1500 || iops == 3000 || iops == 6000 || (iops >= 12000 && iops <= 192000 && iops%12000 == 0)
}

func bucket(path string) string {
	if parts := strings.Split(path, "/"); len(parts) >= 3 && parts[0] == "s3:" {
		return parts[2]
	}
	return ""
}

func checkGrowth(fs *FileSystem, capacity int) *Error {
	switch {
	case fs.LustreConfiguration.DeploymentType == "SCRATCH_1":
		return refusal("BadRequest", "SCRATCH_1 cannot grow")
	case capacity <= fs.StorageCapacity || !validCapacity(fs.LustreConfiguration, fs.StorageType, capacity):
		return refusal("BadRequest", "capacity not on offer")
	case fs.Lifecycle != "AVAILABLE":
		return refusal("BadRequest", "the file system is %s", fs.Lifecycle)
	}
	for _, earlier := range fs.AdministrativeActions {
		if earlier.Status != "FAILED" && now()-earlier.RequestTime < 6*60*60 {
			return refusal("BadRequest", "increases must be 6 hours apart")
		}
	}
	return nil
}
