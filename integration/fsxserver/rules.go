package fsxserver

import (
	"cmp"
	"slices"
	"strings"
)

// rule is one reason to refuse a request.
type rule struct {
	// source says where AWS gives the rule. The package's comment explains the forms.
	source string
	text   string
	broken bool
	// code is BadRequest if empty. The API lists each operation's codes, but seldom says which rule gives which.
	code string
}

func firstBroken(rules ...[]rule) *Error {
	for _, r := range slices.Concat(rules...) {
		if r.broken {
			return refusal(cmp.Or(r.code, "BadRequest"), "%s [%s]", r.text, r.source)
		}
	}
	return nil
}

// setDefaults follows the documentation of each field that it sets.
func (r *createRequest) setDefaults() {
	l := &r.LustreConfiguration
	r.StorageType = cmp.Or(r.StorageType, "SSD")
	l.DeploymentType = cmp.Or(l.DeploymentType, "SCRATCH_1")
	version := "2.10"
	if l.DeploymentType == "PERSISTENT_2" {
		version = "2.12"
		if l.MetadataConfiguration != nil {
			version = "2.15"
		}
	}
	r.FileSystemTypeVersion = cmp.Or(r.FileSystemTypeVersion, version)
}

func (r *createRequest) check() *Error {
	return firstBroken(r.formatRules(), r.typeRules(), r.storageRules(), r.metadataRules(), r.repositoryRules())
}

func (l *Lustre) isScratch() bool { return strings.HasPrefix(l.DeploymentType, "SCRATCH_") }

func (l *Lustre) throughput() int { return *cmp.Or(l.PerUnitStorageThroughput, new(0)) }

func (r *createRequest) typeRules() []rule {
	l := &r.LustreConfiguration
	return []rule{{
		source: "a limit of this stand-in",
		text:   "only LUSTRE is served",
		broken: r.FileSystemType != "LUSTRE",
	}, {
		source: "CreateFileSystemInput.SubnetIds",
		text:   "Lustre takes exactly one subnet",
		broken: len(r.SubnetIDs) != 1,
		code:   "InvalidNetworkSettings",
	}, {
		source: "CreateFileSystemInput.FileSystemTypeVersion",
		text:   "the versions are 2.10, 2.12 and 2.15",
		broken: !slices.Contains([]string{"2.10", "2.12", "2.15"}, r.FileSystemTypeVersion),
	}, {
		source: "CreateFileSystemLustreConfiguration.DeploymentType",
		text:   "PERSISTENT_2 has no version 2.10",
		broken: l.DeploymentType == "PERSISTENT_2" && r.FileSystemTypeVersion == "2.10",
	}, {
		source: "CreateFileSystemInput.KmsKeyId",
		text:   "scratch types use the service's key",
		broken: l.isScratch() && r.KMSKeyID != "",
	}, {
		source: "guide: Working with backups",
		text:   "scratch types have no backups",
		broken: l.isScratch() && l.AutomaticBackupRetentionDays > 0,
	}}
}

func (r *createRequest) storageRules() []rule {
	l := &r.LustreConfiguration
	throughputs := map[string][]int{
		"PERSISTENT_1 SSD": {50, 100, 200},
		"PERSISTENT_1 HDD": {12, 40},
		"PERSISTENT_2 SSD": {125, 250, 500, 1000},
	}[l.DeploymentType+" "+r.StorageType]
	hdd, size := r.StorageType == "HDD", r.StorageCapacity
	return []rule{{
		source: "CreateFileSystemLustreConfiguration.DataReadCacheConfiguration",
		text:   "INTELLIGENT_TIERING needs a read cache",
		broken: r.StorageType == "INTELLIGENT_TIERING", // a request that has one is not understood here
	}, {
		source: "CreateFileSystemInput.StorageType",
		text:   "HDD is for PERSISTENT_1",
		broken: hdd && l.DeploymentType != "PERSISTENT_1",
	}, {
		source: "CreateFileSystemLustreConfiguration.DriveCacheType",
		text:   "HDD needs a drive cache type",
		broken: hdd && l.DriveCacheType == "",
	}, {
		source: "CreateFileSystemLustreConfiguration.PerUnitStorageThroughput",
		text:   "a persistent type needs one of its throughputs",
		broken: !l.isScratch() && !slices.Contains(throughputs, l.throughput()),
		code:   "InvalidPerUnitStorageThroughput",
	}, {
		source: "CreateFileSystemInput.StorageCapacity",
		text:   "SCRATCH_1 has 1200 or 2400 GiB, or a multiple of 3600",
		broken: l.DeploymentType == "SCRATCH_1" && size != 1200 && size != 2400 && !isMultiple(size, 3600),
	}, {
		source: "CreateFileSystemInput.StorageCapacity",
		text:   "the other SSD types have 1200 GiB, or a multiple of 2400",
		broken: l.DeploymentType != "SCRATCH_1" && !hdd && size != 1200 && !isMultiple(size, 2400),
	}, {
		source: "CreateFileSystemInput.StorageCapacity",
		text:   "HDD has a multiple of 6000 GiB at 12 MB/s, and of 1800 at 40",
		broken: hdd && !isMultiple(size, hddSteps[l.throughput()]),
	}, {
		source: "guide: Getting started",
		text:   "with EFA, the throughput sets the step of the capacity",
		broken: l.EfaEnabled && !isMultiple(size, efaSteps[l.throughput()]),
	}}
}

// The steps of capacity in GiB, by MB/s per TiB.
var (
	hddSteps = map[int]int{12: 6000, 40: 1800}
	efaSteps = map[int]int{125: 38400, 250: 19200, 500: 9600, 1000: 4800}
)

func isMultiple(n, step int) bool { return step > 0 && n > 0 && n%step == 0 }

func (r *createRequest) metadataRules() []rule {
	l := &r.LustreConfiguration
	configured := l.MetadataConfiguration != nil
	metadata := cmp.Or(l.MetadataConfiguration, &Metadata{})
	return []rule{{
		source: "CreateFileSystemLustreConfiguration.MetadataConfiguration",
		text:   "a metadata configuration is for PERSISTENT_2",
		broken: configured && l.DeploymentType != "PERSISTENT_2",
	}, {
		source: "CreateFileSystemInput.FileSystemTypeVersion",
		text:   "2.12 takes no metadata configuration",
		broken: configured && r.FileSystemTypeVersion == "2.12",
	}, {
		source: "CreateFileSystemLustreMetadataConfiguration.Iops",
		text:   "AUTOMATIC takes no Iops",
		broken: metadata.Mode == "AUTOMATIC" && metadata.Iops != 0,
	}, {
		source: "CreateFileSystemLustreMetadataConfiguration.Iops",
		text:   "Iops is 1500, 3000, 6000, or a multiple of 12000 up to 192000",
		broken: metadata.Iops > 192000 ||
			(!slices.Contains([]int{0, 1500, 3000, 6000}, metadata.Iops) && !isMultiple(metadata.Iops, 12000)),
	}, {
		source: "guide: Working with EFA-enabled file systems",
		text:   "EFA needs PERSISTENT_2 with a metadata configuration",
		broken: l.EfaEnabled && !configured,
	}}
}

func (r *createRequest) repositoryRules() []rule {
	l := &r.LustreConfiguration
	linked := l.ImportPath != ""
	return []rule{{
		source: "guide: Working with older deployment types",
		text:   "PERSISTENT_2 is linked only by an association",
		broken: l.DeploymentType == "PERSISTENT_2" && (linked || l.ExportPath != "" || l.AutoImportPolicy != ""),
	}, {
		source: "CreateFileSystemLustreConfiguration.ImportPath",
		text:   "the import path is an S3 bucket with an optional prefix",
		broken: linked && bucket(l.ImportPath) == "",
		code:   "InvalidImportPath",
	}, {
		source: "CreateFileSystemLustreConfiguration.ExportPath",
		text:   "the export path is in the bucket of the import path",
		broken: l.ExportPath != "" && (!linked || bucket(l.ExportPath) != bucket(l.ImportPath)),
		code:   "InvalidExportPath",
	}, {
		source: "CreateFileSystemLustreConfiguration.CopyTagsToBackups",
		text:   "a linked file system cannot copy tags to backups",
		broken: linked && l.CopyTagsToBackups,
	}, {
		source: "guide: Working with backups",
		text:   "a linked file system has no backups",
		broken: linked && l.AutomaticBackupRetentionDays > 0,
	}}
}

// bucket returns "" for what is not an S3 path.
func bucket(path string) string {
	rest, isS3 := strings.CutPrefix(path, "s3://")
	if !isS3 {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// check is for a new association of fs, which has the others already.
func (a *Association) check(fs *FileSystem, others []*Association) *Error {
	l := fs.LustreConfiguration
	return firstBroken(a.formatRules(), []rule{{
		source: "CreateDataRepositoryAssociation",
		text:   "associations need 2.12 or 2.15, and not SCRATCH_1",
		broken: fs.FileSystemTypeVersion == "2.10" || l.DeploymentType == "SCRATCH_1",
		code:   "UnsupportedOperation",
	}, {
		source: "unconfirmed",
		text:   "the file system is " + fs.Lifecycle,
		broken: fs.Lifecycle != "AVAILABLE",
	}, {
		source: "CreateFileSystemInput.LustreConfiguration",
		text:   "an import path and an association exclude each other",
		broken: l.DataRepositoryConfiguration != nil,
	}, {
		source: "guide: Working with backups",
		text:   "a linked file system has no backups",
		broken: l.AutomaticBackupRetentionDays > 0,
	}, {
		source: "CreateDataRepositoryAssociationInput.DataRepositoryPath",
		text:   "the repository is an S3 bucket with an optional prefix",
		broken: bucket(a.DataRepositoryPath) == "",
	}, {
		source: "CreateDataRepositoryAssociationInput.FileSystemPath",
		text:   "the path starts with a slash",
		broken: !strings.HasPrefix(a.FileSystemPath, "/"),
	}, {
		source: "CreateDataRepositoryAssociationInput.FileSystemPath",
		text:   "the path overlaps that of another association",
		broken: slices.ContainsFunc(others, a.overlaps),
	}})
}

func (a *Association) overlaps(other *Association) bool {
	mine := strings.TrimSuffix(a.FileSystemPath, "/") + "/"
	theirs := strings.TrimSuffix(other.FileSystemPath, "/") + "/"
	return strings.HasPrefix(mine, theirs) || strings.HasPrefix(theirs, mine)
}

func checkGrowth(fs *FileSystem, size int) *Error {
	l := fs.LustreConfiguration
	step := 2400
	if fs.StorageType == "HDD" {
		step = hddSteps[l.throughput()]
	}
	var underWay, recent bool
	for _, earlier := range fs.AdministrativeActions {
		underWay = underWay || (earlier.Status != "FAILED" && earlier.Status != "COMPLETED")
		// Unconfirmed: that an increase which failed does not count.
		recent = recent || (earlier.Status != "FAILED" && now()-earlier.RequestTime < 6*60*60)
	}
	return firstBroken([]rule{{
		source: "UpdateFileSystemInput.StorageCapacity",
		text:   "SCRATCH_1 cannot grow",
		broken: l.DeploymentType == "SCRATCH_1",
	}, {
		source: "UpdateFileSystemInput.StorageCapacity",
		text:   "the new capacity is greater, and a multiple of the type's step",
		broken: size <= fs.StorageCapacity || !isMultiple(size, step),
	}, {
		source: "unconfirmed",
		text:   "with EFA, it grows in the steps in which it is created",
		broken: l.EfaEnabled && !isMultiple(size, efaSteps[l.throughput()]),
	}, {
		source: "guide: Managing storage capacity",
		text:   "increases must be 6 hours apart",
		broken: recent,
	}, {
		source: "UpdateFileSystemInput.StorageCapacity",
		text:   "another increase is in progress",
		broken: underWay,
	}, {
		source: "unconfirmed",
		text:   "the file system is " + fs.Lifecycle,
		broken: fs.Lifecycle != "AVAILABLE",
	}})
}

func checkDeletion(fs *FileSystem) *Error {
	return firstBroken([]rule{{
		source: "unconfirmed",
		text:   "the file system is CREATING",
		broken: fs.Lifecycle == "CREATING",
	}})
}
