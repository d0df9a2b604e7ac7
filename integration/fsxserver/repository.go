package fsxserver

import (
	"cmp"
	"time"
)

// lateLooks is how many looks find a link to S3 unfinished although what it belongs to is AVAILABLE. The API says
// only that an import task runs "after" its association is created, and gives a repository a life cycle of its own.
// The length of both gaps is unconfirmed.
const lateLooks = 2

// Repository is the link to S3 of a file system that was created with an import path.
type Repository struct {
	Lifecycle        string
	ImportPath       string
	ExportPath       string
	AutoImportPolicy string
	FailureDetails   *failure `json:",omitempty"`
}

// newRepository has the defaults of CreateFileSystemLustreConfiguration.ExportPath and .AutoImportPolicy.
func newRepository(l lustreRequest) *Repository {
	defaultExport := "s3://" + bucket(l.ImportPath) + "/FSxLustre" + time.Now().UTC().Format("20060102T150405Z")
	return &Repository{
		Lifecycle:        "CREATING",
		ImportPath:       l.ImportPath,
		ExportPath:       cmp.Or(l.ExportPath, defaultExport),
		AutoImportPolicy: cmp.Or(l.AutoImportPolicy, "NONE"),
	}
}

// advanceRepository replaces what it changes, because the copies that tests hold share these pointers.
func (s *Server) advanceRepository(fs *FileSystem) {
	if fs.Lifecycle != "AVAILABLE" || fs.LustreConfiguration == nil {
		return
	}
	lustre := *fs.LustreConfiguration
	if lustre.DataRepositoryConfiguration == nil || lustre.DataRepositoryConfiguration.Lifecycle == "FAILED" {
		return
	}
	fs.looksWhileAvailable++
	if fs.looksWhileAvailable <= lateLooks {
		return
	}
	repository := *lustre.DataRepositoryConfiguration
	repository.Lifecycle, repository.FailureDetails = s.linkOutcome()
	lustre.DataRepositoryConfiguration = &repository
	fs.LustreConfiguration = &lustre
}

// linkOutcome is the state that an association or a repository reaches.
func (s *Server) linkOutcome() (lifecycle string, cause *failure) {
	if s.faults.AssociationEnds == "" {
		return "AVAILABLE", nil
	}
	return s.faults.AssociationEnds, &failure{FailureMessage}
}
