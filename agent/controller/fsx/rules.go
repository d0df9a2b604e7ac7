package fsx

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
)

// checkRules refuses the combinations that FSx would, before any call is made.
func (p parameters) checkRules() error {
	if p.storage == types.StorageTypeIntelligentTiering {
		return errors.New("storageType INTELLIGENT_TIERING needs a throughput and a read cache, for which there are no parameters: " +
			"create the file system yourself and attach it by ID")
	}
	var broken problems
	broken.addIf(p.subnet == "", "subnetId is missing: give it for a new FSx file system, or give fileSystem for a directory in an existing one")
	broken.addIf(len(p.securityGroups) > 50, "securityGroupIds has %d groups: FSx takes at most 50", len(p.securityGroups))
	checkLength(&broken, "kmsKeyId", p.kmsKey, 2048)
	checkLength(&broken, "s3ImportPath", p.importPath, 4357)
	checkLength(&broken, "s3ExportPath", p.exportPath, 4357)
	p.checkStorage(&broken)
	p.checkMetadata(&broken)
	p.checkS3(&broken)
	p.checkBackups(&broken)
	return broken.err()
}

func checkLength(broken *problems, key, value string, limit int) {
	length := utf8.RuneCountInString(value)
	broken.addIf(length > limit, "%s has %d characters: FSx takes at most %d", key, length, limit)
}

func (p parameters) checkStorage(broken *problems) {
	hdd := p.storage == types.StorageTypeHdd
	broken.addIf(hdd && p.deployment != persistent1, "storageType HDD needs deploymentType PERSISTENT_1, not %s", p.deployment)
	broken.addIf(hdd && p.driveCache == "", "storageType HDD needs driveCacheType NONE or READ")
	broken.addIf(!hdd && p.driveCache == types.DriveCacheTypeRead, "driveCacheType READ needs storageType HDD")
	if p.isPersistent() {
		broken.addIf(!slices.Contains(p.throughputs(), p.throughput), "%s on %s needs a perUnitStorageThroughput of one of %v", p.deployment, p.storage, p.throughputs())
	} else {
		broken.addIf(p.throughput != 0, "perUnitStorageThroughput needs a persistent deploymentType, not %s", p.deployment)
		broken.addIf(p.kmsKey != "", "kmsKeyId needs a persistent deploymentType, not %s", p.deployment)
	}
	broken.addIf(p.deployment == persistent2 && p.version == "2.10", "PERSISTENT_2 needs fileSystemTypeVersion 2.12 or 2.15")
}

func (p parameters) checkMetadata(broken *problems) {
	hasMode, provisioned := p.metadataMode != "", p.metadataMode == types.MetadataConfigurationModeUserProvisioned
	validIOPS := slices.Contains([]int32{1500, 3000, 6000}, p.metadataIOPS) || (p.metadataIOPS > 0 && p.metadataIOPS%12000 == 0 && p.metadataIOPS <= 192000)
	broken.addIf(hasMode && p.deployment != persistent2, "metadataConfigurationMode needs deploymentType PERSISTENT_2, not %s", p.deployment)
	broken.addIf(hasMode && p.version != "2.15", "metadataConfigurationMode needs fileSystemTypeVersion 2.15")
	broken.addIf(provisioned && !validIOPS, "USER_PROVISIONED needs a metadataIops of 1500, 3000, 6000, or a multiple of 12000 up to 192000")
	broken.addIf(!provisioned && p.metadataIOPS != 0, "metadataIops needs metadataConfigurationMode USER_PROVISIONED")
	broken.addIf(p.efa && p.deployment != persistent2, "efaEnabled needs deploymentType PERSISTENT_2, not %s", p.deployment)
	broken.addIf(p.efa && !hasMode, "efaEnabled needs a metadataConfigurationMode, such as AUTOMATIC")
}

func (p parameters) checkS3(broken *problems) {
	autoExport := len(eventsOf(p.autoExport)) > 0
	if p.importPath == "" {
		broken.addIf(p.exportPath != "", "s3ExportPath needs s3ImportPath")
		broken.addIf(len(eventsOf(p.autoImport)) > 0, "autoImportPolicy needs s3ImportPath")
		broken.addIf(autoExport, "autoExportPolicy needs s3ImportPath")
		broken.addIf(p.exportBeforeDelete, "exportBeforeDelete needs s3ImportPath")
		return
	}
	broken.addIf(autoExport && !p.needsAssociation(), "autoExportPolicy needs deploymentType PERSISTENT_2, not %s", p.deployment)
	switch {
	case p.exportPath == "":
	case p.needsAssociation():
		broken.addIf(strings.TrimSuffix(p.exportPath, "/") != strings.TrimSuffix(p.importPath, "/"),
			"PERSISTENT_2 imports from and exports to one path: remove s3ExportPath, or make it equal to s3ImportPath")
	default:
		broken.addIf(bucketOf(p.exportPath) != bucketOf(p.importPath), "s3ExportPath must be in the bucket of s3ImportPath, %s", bucketOf(p.importPath))
	}
}

func (p parameters) checkBackups(broken *problems) {
	backups := p.backupDays > 0 || p.copyTagsToBackup
	const names = "automaticBackupRetentionDays and copyTagsToBackups"
	broken.addIf(p.backupDays > 90, "automaticBackupRetentionDays is %d: write 0 to 90", p.backupDays)
	broken.addIf(backups && !p.isPersistent(), "%s need a persistent deploymentType, not %s", names, p.deployment)
	broken.addIf(backups && p.importPath != "", "a file system linked to S3 cannot have backups: remove %s, or s3ImportPath", names)
}

// needsAssociation reports whether S3 is linked after creation. PERSISTENT_2 refuses an import path.
func (p parameters) needsAssociation() bool { return p.importPath != "" && p.deployment == persistent2 }

func bucketOf(path string) string {
	bucket, _, _ := strings.Cut(strings.TrimPrefix(path, "s3://"), "/")
	return bucket
}

func eventsOf(policy types.AutoImportPolicyType) []types.EventType {
	switch policy {
	case types.AutoImportPolicyTypeNew:
		return []types.EventType{types.EventTypeNew}
	case types.AutoImportPolicyTypeNewChanged:
		return []types.EventType{types.EventTypeNew, types.EventTypeChanged}
	case types.AutoImportPolicyTypeNewChangedDeleted:
		return []types.EventType{types.EventTypeNew, types.EventTypeChanged, types.EventTypeDeleted}
	default:
		return nil
	}
}
