package fsxclass

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// checkRules refuses the combinations that FSx would, before any call is made.
func (p Parameters) checkRules() error {
	if p.Storage == intelligentTiering {
		return errors.New("storageType INTELLIGENT_TIERING needs a throughput and a read cache, for which there are no parameters: " +
			"create the file system yourself and attach it by ID")
	}
	var broken Problems
	broken.AddIf(p.Subnet == "", "subnetId is missing: give it for a new FSx file system, or give fileSystem for a directory in an existing one")
	broken.AddIf(len(p.SecurityGroups) > 50, "securityGroupIds has %d groups: FSx takes at most 50", len(p.SecurityGroups))
	checkLength(&broken, "kmsKeyId", p.KMSKey, 2048)
	checkLength(&broken, "s3ImportPath", p.ImportPath, 4357)
	checkLength(&broken, "s3ExportPath", p.ExportPath, 4357)
	p.checkStorage(&broken)
	p.checkMetadata(&broken)
	p.checkS3(&broken)
	p.checkBackups(&broken)
	return broken.Err()
}

func checkLength(broken *Problems, key, value string, limit int) {
	length := utf8.RuneCountInString(value)
	broken.AddIf(length > limit, "%s has %d characters: FSx takes at most %d", key, length, limit)
}

func (p Parameters) checkStorage(broken *Problems) {
	isHDD := p.Storage == hdd
	broken.AddIf(isHDD && p.Deployment != persistent1, "storageType HDD needs deploymentType PERSISTENT_1, not %s", p.Deployment)
	broken.AddIf(isHDD && p.DriveCache == "", "storageType HDD needs driveCacheType NONE or READ")
	broken.AddIf(!isHDD && p.DriveCache == "READ", "driveCacheType READ needs storageType HDD")
	if p.isPersistent() {
		broken.AddIf(!slices.Contains(p.throughputs(), p.Throughput), "%s on %s needs a perUnitStorageThroughput of one of %v", p.Deployment, p.Storage, p.throughputs())
	} else {
		broken.AddIf(p.Throughput != 0, "perUnitStorageThroughput needs a persistent deploymentType, not %s", p.Deployment)
		broken.AddIf(p.KMSKey != "", "kmsKeyId needs a persistent deploymentType, not %s", p.Deployment)
	}
	broken.AddIf(p.Deployment == persistent2 && p.Version == "2.10", "PERSISTENT_2 needs fileSystemTypeVersion 2.12 or 2.15")
}

func (p Parameters) checkMetadata(broken *Problems) {
	hasMode, provisioned := p.MetadataMode != "", p.MetadataMode == "USER_PROVISIONED"
	validIOPS := slices.Contains([]int32{1500, 3000, 6000}, p.MetadataIOPS) || (p.MetadataIOPS > 0 && p.MetadataIOPS%12000 == 0 && p.MetadataIOPS <= 192000)
	broken.AddIf(hasMode && p.Deployment != persistent2, "metadataConfigurationMode needs deploymentType PERSISTENT_2, not %s", p.Deployment)
	broken.AddIf(hasMode && p.Version != "2.15", "metadataConfigurationMode needs fileSystemTypeVersion 2.15")
	broken.AddIf(provisioned && !validIOPS, "USER_PROVISIONED needs a metadataIops of 1500, 3000, 6000, or a multiple of 12000 up to 192000")
	broken.AddIf(!provisioned && p.MetadataIOPS != 0, "metadataIops needs metadataConfigurationMode USER_PROVISIONED")
	broken.AddIf(p.EFA && p.Deployment != persistent2, "efaEnabled needs deploymentType PERSISTENT_2, not %s", p.Deployment)
	broken.AddIf(p.EFA && !hasMode, "efaEnabled needs a metadataConfigurationMode, such as AUTOMATIC")
}

func (p Parameters) checkS3(broken *Problems) {
	autoExport := isOn(p.AutoExport)
	if p.ImportPath == "" {
		broken.AddIf(p.ExportPath != "", "s3ExportPath needs s3ImportPath")
		broken.AddIf(isOn(p.AutoImport), "autoImportPolicy needs s3ImportPath")
		broken.AddIf(autoExport, "autoExportPolicy needs s3ImportPath")
		broken.AddIf(p.ExportBeforeDelete, "exportBeforeDelete needs s3ImportPath")
		return
	}
	broken.AddIf(autoExport && !p.NeedsAssociation(), "autoExportPolicy needs deploymentType PERSISTENT_2, not %s", p.Deployment)
	switch {
	case p.ExportPath == "":
	case p.NeedsAssociation():
		broken.AddIf(strings.TrimSuffix(p.ExportPath, "/") != strings.TrimSuffix(p.ImportPath, "/"),
			"PERSISTENT_2 imports from and exports to one path: remove s3ExportPath, or make it equal to s3ImportPath")
	default:
		broken.AddIf(bucketOf(p.ExportPath) != bucketOf(p.ImportPath), "s3ExportPath must be in the bucket of s3ImportPath, %s", bucketOf(p.ImportPath))
	}
}

func (p Parameters) checkBackups(broken *Problems) {
	backups := p.BackupDays > 0 || p.CopyTagsToBackup
	const names = "automaticBackupRetentionDays and copyTagsToBackups"
	broken.AddIf(p.BackupDays > 90, "automaticBackupRetentionDays is %d: write 0 to 90", p.BackupDays)
	broken.AddIf(backups && !p.isPersistent(), "%s need a persistent deploymentType, not %s", names, p.Deployment)
	broken.AddIf(backups && p.ImportPath != "", "a file system linked to S3 cannot have backups: remove %s, or s3ImportPath", names)
}

// NeedsAssociation reports whether S3 is linked after creation. PERSISTENT_2 refuses an import path.
func (p Parameters) NeedsAssociation() bool { return p.ImportPath != "" && p.Deployment == persistent2 }

func bucketOf(path string) string {
	bucket, _, _ := strings.Cut(strings.TrimPrefix(path, "s3://"), "/")
	return bucket
}

// isOn reports whether an automatic import or export passes on any change.
func isOn(policy string) bool { return policy != "" && policy != "NONE" }

func (p Parameters) isPersistent() bool {
	return p.Deployment == persistent1 || p.Deployment == persistent2
}

// throughputs lists the MB/s per TiB on offer.
func (p Parameters) throughputs() []int32 {
	switch {
	case p.Deployment == persistent2:
		return []int32{125, 250, 500, 1000}
	case p.Deployment == persistent1 && p.Storage == hdd:
		return []int32{12, 40}
	case p.Deployment == persistent1:
		return []int32{50, 100, 200}
	}
	return nil
}
