// Package fsxclass reads the parameters of a StorageClass that makes FSx file systems, and refuses what FSx would.
// It does not link AWS's SDK, so that import can give the controller's answer. Names are spelt as FSx spells them.
package fsxclass

import "regexp"

const (
	// TagPrefix starts the keys of the controller's own tags.
	TagPrefix = "lustre-agent.io/"
	// MaxExtraTags is what AWS's limit of 50 leaves beside Name and the three tags that a file system is created with.
	MaxExtraTags = 46
)

// Parameters are those of a StorageClass. All but AutoExport and ExportBeforeDelete are the FSx CSI driver's.
type Parameters struct {
	Deployment     string
	Storage        string
	Throughput     int32
	EFA            bool
	Subnet         string
	SecurityGroups []string
	Version        string
	DriveCache     string
	Compression    string
	KMSKey         string
	Maintenance    string
	Tags           map[string]string

	ImportPath, ExportPath string
	AutoImport, AutoExport string
	ExportBeforeDelete     bool

	BackupDays       int32
	BackupTime       string
	CopyTagsToBackup bool

	MetadataMode string
	MetadataIOPS int32

	// Ignored lists the keys that mean nothing. The CSI driver ignores them too.
	Ignored []string
}

const (
	scratch1    = "SCRATCH_1"
	persistent1 = "PERSISTENT_1"
	persistent2 = "PERSISTENT_2"

	ssd                = "SSD"
	hdd                = "HDD"
	intelligentTiering = "INTELLIGENT_TIERING"
)

var (
	deploymentTypes  = []string{scratch1, "SCRATCH_2", persistent1, persistent2}
	storageTypes     = []string{ssd, hdd, intelligentTiering}
	driveCacheTypes  = []string{"NONE", "READ"}
	compressionTypes = []string{"NONE", "LZ4"}
	s3Policies       = []string{"NONE", "NEW", "NEW_CHANGED", "NEW_CHANGED_DELETED"}
	metadataModes    = []string{"AUTOMATIC", "USER_PROVISIONED"}
)

// FSx's own default, 2.10, cannot be mounted by a 2.15 client.
const defaultVersion = "2.15"

var (
	subnetPattern      = regexp.MustCompile(`^subnet-[0-9a-f]{8,17}$`)
	groupPattern       = regexp.MustCompile(`^sg-[0-9a-f]{8,17}$`)
	s3Pattern          = regexp.MustCompile(`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^\x00\x{85}\x{2028}\x{2029}\r\n]*)?$`)
	dailyTimePattern   = regexp.MustCompile(`^([01]\d|2[0-3]):?[0-5]\d$`)
	weeklyTimePattern  = regexp.MustCompile(`^[1-7]:([01]\d|2[0-3]):?[0-5]\d$`)
	tagPattern         = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+\-@]*$`)
	anyNonBlankPattern = regexp.MustCompile(`^\S+$`)
)

// Parse reads a class's parameters. With an error, which names every broken rule, it still returns what it could read.
func Parse(values map[string]string) (Parameters, error) {
	// Which namespaces may use the class is not for FSx to say, so the controller reads that itself.
	r := reader{values: values, known: []string{"namespaces"}}
	p := Parameters{
		Deployment:         r.choice("deploymentType", scratch1, deploymentTypes),
		Storage:            r.choice("storageType", ssd, storageTypes),
		Throughput:         r.number("perUnitStorageThroughput"),
		EFA:                r.boolean("efaEnabled"),
		Subnet:             r.matching("subnetId", subnetPattern, "one subnet, such as subnet-0123456789abcdef0"),
		SecurityGroups:     r.list("securityGroupIds"),
		Version:            r.choice("fileSystemTypeVersion", defaultVersion, []string{"2.10", "2.12", "2.15"}),
		DriveCache:         r.choice("driveCacheType", "", driveCacheTypes),
		Compression:        r.choice("dataCompressionType", "", compressionTypes),
		KMSKey:             r.matching("kmsKeyId", anyNonBlankPattern, "a key's ID or ARN"),
		Maintenance:        r.timeOfDay("weeklyMaintenanceStartTime", weeklyTimePattern, "d:HH:MM in UTC, where Monday is 1"),
		Tags:               r.tags("extraTags"),
		ImportPath:         r.matching("s3ImportPath", s3Pattern, "s3://bucket or s3://bucket/prefix"),
		ExportPath:         r.matching("s3ExportPath", s3Pattern, "s3://bucket or s3://bucket/prefix"),
		AutoImport:         r.choice("autoImportPolicy", "", s3Policies),
		AutoExport:         r.choice("autoExportPolicy", "", s3Policies),
		BackupDays:         r.number("automaticBackupRetentionDays"),
		BackupTime:         r.timeOfDay("dailyAutomaticBackupStartTime", dailyTimePattern, "HH:MM in UTC"),
		CopyTagsToBackup:   r.boolean("copyTagsToBackups"),
		MetadataMode:       r.choice("metadataConfigurationMode", "", metadataModes),
		MetadataIOPS:       r.number("metadataIops"),
		ExportBeforeDelete: r.boolean("exportBeforeDelete"),
	}
	for _, group := range p.SecurityGroups {
		r.AddIf(!groupPattern.MatchString(group), "securityGroupIds holds %q: write IDs such as sg-0123456789abcdef0, with commas between", group)
	}
	p.Ignored = r.unknownKeys()
	if err := r.Err(); err != nil {
		return p, err
	}
	return p, p.checkRules()
}
