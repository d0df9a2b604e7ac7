package fsx

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
)

// createRequest must give the same request for the same arguments, or FSx refuses the token.
func (p parameters) createRequest(token string, capacityGiB int32, tags []types.Tag) *sdk.CreateFileSystemInput {
	lustre := &types.CreateFileSystemLustreConfiguration{
		DeploymentType:               p.deployment,
		PerUnitStorageThroughput:     unlessZero(p.throughput),
		DataCompressionType:          p.compression,
		WeeklyMaintenanceStartTime:   unlessZero(p.maintenance),
		AutomaticBackupRetentionDays: unlessZero(p.backupDays),
		CopyTagsToBackups:            unlessZero(p.copyTagsToBackup),
		EfaEnabled:                   unlessZero(p.efa),
	}
	if p.storage == types.StorageTypeHdd {
		lustre.DriveCacheType = p.driveCache
	}
	if p.backupDays > 0 {
		lustre.DailyAutomaticBackupStartTime = unlessZero(p.backupTime)
	}
	if p.metadataMode != "" {
		lustre.MetadataConfiguration = &types.CreateFileSystemLustreMetadataConfiguration{Mode: p.metadataMode, Iops: unlessZero(p.metadataIOPS)}
	}
	if p.importPath != "" && !p.needsAssociation() {
		lustre.ImportPath, lustre.ExportPath, lustre.AutoImportPolicy = &p.importPath, unlessZero(p.exportPath), p.autoImport
	}
	return &sdk.CreateFileSystemInput{
		ClientRequestToken:    &token,
		FileSystemType:        types.FileSystemTypeLustre,
		FileSystemTypeVersion: &p.version,
		StorageCapacity:       &capacityGiB,
		StorageType:           p.storage,
		SubnetIds:             []string{p.subnet},
		SecurityGroupIds:      p.securityGroups,
		KmsKeyId:              unlessZero(p.kmsKey),
		LustreConfiguration:   lustre,
		Tags:                  tags,
	}
}

// associationRequest links the whole file system and lists the objects that exist, as an import path does.
func (p parameters) associationRequest(id string, tags []types.Tag) *sdk.CreateDataRepositoryAssociationInput {
	s3 := &types.S3DataRepositoryConfiguration{}
	if events := eventsOf(p.autoImport); events != nil {
		s3.AutoImportPolicy = &types.AutoImportPolicy{Events: events}
	}
	if events := eventsOf(p.autoExport); events != nil {
		s3.AutoExportPolicy = &types.AutoExportPolicy{Events: events}
	}
	request := &sdk.CreateDataRepositoryAssociationInput{
		ClientRequestToken:          aws.String("link-" + id),
		FileSystemId:                &id,
		FileSystemPath:              aws.String("/"),
		DataRepositoryPath:          &p.importPath,
		BatchImportMetaDataOnCreate: aws.Bool(true),
		Tags:                        tags,
	}
	if s3.AutoImportPolicy != nil || s3.AutoExportPolicy != nil {
		request.S3 = s3
	}
	return request
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
