package fsxserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Association is a data repository association, and the request for one.
type Association struct {
	ID                          string `json:"AssociationId"`
	ClientRequestToken          string
	FileSystemID                string `json:"FileSystemId"`
	FileSystemPath              string
	DataRepositoryPath          string
	BatchImportMetaDataOnCreate bool
	S3                          struct{ AutoImportPolicy, AutoExportPolicy struct{ Events []string } }
	Tags                        []Tag
	Lifecycle                   string
	FailureDetails              *failure `json:",omitempty"`
	// Import is the lifecycle of the task that BatchImportMetaDataOnCreate starts, and empty until it appears.
	Import string `json:"-"`

	described    bool
	looksForTask int
}

func (a *Association) isImporting() bool { return a.Import == "PENDING" || a.Import == "EXECUTING" }

func (s *Server) associationsOf(id string) []*Association {
	return slices.DeleteFunc(slices.Clone(s.associations), func(a *Association) bool { return a.FileSystemID != id })
}

// Associations returns all that were ever created.
func (s *Server) Associations() (all []Association) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.associations {
		all = append(all, *a)
	}
	return all
}

func (s *Server) createAssociation(a Association) (any, *Error) {
	return once(s, a.ClientRequestToken, a, func() (any, *Error) {
		fs, failure := s.find(a.FileSystemID)
		if failure != nil {
			return nil, failure
		}
		failure = cmp.Or(
			a.check(fs, s.associationsOf(fs.ID)),
			s.authorizeTags("association", a.Tags),
			s.authorizeLink(a.DataRepositoryPath),
		)
		if failure != nil {
			return nil, failure
		}
		a.ID, a.Lifecycle = fmt.Sprintf("dra-%017x", len(s.associations)+1), "CREATING"
		s.associations = append(s.associations, &a)
		return struct{ Association *Association }{&a}, nil
	})
}

type associationQuery struct {
	Filters []struct {
		Name   string
		Values []string
	}
	MaxResults int
	NextToken  string
}

func (s *Server) matching(r associationQuery) ([]*Association, *Error) {
	matching := slices.Clone(s.associations)
	for _, filter := range r.Filters {
		if filter.Name != "file-system-id" {
			return nil, refusal("BadRequest", "only the filter file-system-id is served")
		}
		matching = slices.DeleteFunc(matching, func(a *Association) bool { return !slices.Contains(filter.Values, a.FileSystemID) })
	}
	return matching, nil
}

func (s *Server) describeAssociations(r associationQuery) (any, *Error) {
	matching, refused := s.matching(r)
	if refused != nil {
		return nil, refused
	}
	var answer struct {
		Associations []*Association
		NextToken    string `json:",omitempty"`
	}
	answer.Associations, answer.NextToken = page(matching, r.NextToken)
	for _, a := range answer.Associations {
		if a.described && a.Lifecycle != "FAILED" && !s.faults.Frozen {
			a.Lifecycle, a.FailureDetails = s.linkOutcome()
		}
		a.described = true
	}
	return answer, nil
}

// startImport counts one look for an association's task, and lets the task appear after [lateLooks].
func (s *Server) startImport(a *Association) {
	if a.Lifecycle != "AVAILABLE" || !a.BatchImportMetaDataOnCreate || s.faults.Frozen || s.faults.NoImportTask {
		return
	}
	a.looksForTask++
	if a.looksForTask > lateLooks {
		a.Import = cmp.Or(a.Import, "PENDING")
	}
}

func (s *Server) describeTasks(r associationQuery) (any, *Error) {
	matching, refused := s.matching(r)
	if refused != nil {
		return nil, refused
	}
	var answer struct {
		DataRepositoryTasks []map[string]string
		NextToken           string `json:",omitempty"`
	}
	if r.NextToken == "" {
		for _, a := range matching {
			s.startImport(a)
		}
	}
	matching, answer.NextToken = page(slices.DeleteFunc(matching, func(a *Association) bool { return a.Import == "" }), r.NextToken)
	for _, a := range matching {
		switch {
		case s.faults.Frozen:
		case a.Import == "PENDING":
			a.Import = "EXECUTING"
		case a.Import == "EXECUTING":
			a.Import = cmp.Or(s.faults.ImportEnds, "SUCCEEDED")
		}
		answer.DataRepositoryTasks = append(answer.DataRepositoryTasks, map[string]string{
			"TaskId": strings.Replace(a.ID, "dra", "task", 1), "Type": "IMPORT_METADATA_FROM_REPOSITORY", "Lifecycle": a.Import,
		})
	}
	return answer, nil
}
