package fsxserver

import (
	"cmp"
	"fmt"
	"slices"
)

// Association is a data repository association, and the request for one.
type Association struct {
	ID                          string `json:"AssociationId"`
	ClientRequestToken          string
	FileSystemID                string `json:"FileSystemId"`
	FileSystemPath              string
	DataRepositoryPath          string
	BatchImportMetaDataOnCreate bool
	S3                          struct{ AutoImportPolicy, AutoExportPolicy eventPolicy }
	Tags                        []Tag
	Lifecycle                   string
	FailureDetails              *failure `json:",omitempty"`
	// Import is the lifecycle of the task that BatchImportMetaDataOnCreate starts, and empty until it appears.
	Import string `json:"-"`

	described    bool
	looksForTask int
}

type eventPolicy struct{ Events []string }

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
			s.authorize(access{action: "fsx:CreateDataRepositoryAssociation", resource: arnOfFSx + "association/*"}),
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

// ChangeAssociation edits an association behind its owner's back.
func (s *Server) ChangeAssociation(id string, change func(*Association)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.findAssociation(id); a != nil {
		change(a)
	}
}

func (s *Server) findAssociation(id string) *Association {
	if i := slices.IndexFunc(s.associations, func(a *Association) bool { return a.ID == id }); i >= 0 {
		return s.associations[i]
	}
	return nil
}

type associationUpdate struct {
	ID                 string `json:"AssociationId"`
	ClientRequestToken string
	S3                 struct{ AutoImportPolicy, AutoExportPolicy *eventPolicy }
}

// updateAssociation takes an empty list of events to turn a policy off. What becomes of a policy that is left out is
// unconfirmed: here automatic import stops, and automatic export goes on.
func (s *Server) updateAssociation(r associationUpdate) (any, *Error) {
	return once(s, r.ClientRequestToken, r, func() (any, *Error) {
		a := s.findAssociation(r.ID)
		if a == nil {
			return nil, refusal("DataRepositoryAssociationNotFound", "there is no association %s", r.ID)
		}
		busy := rule{source: "unconfirmed", text: "the association is " + a.Lifecycle, broken: a.Lifecycle != "AVAILABLE"}
		if failure := firstBroken([]rule{busy}); failure != nil {
			return nil, failure
		}
		a.S3.AutoImportPolicy = *cmp.Or(r.S3.AutoImportPolicy, &eventPolicy{})
		if export := r.S3.AutoExportPolicy; export != nil && export.Events != nil {
			a.S3.AutoExportPolicy = *export
		}
		a.Lifecycle = "UPDATING"
		a.described = false
		return struct{ Association *Association }{a}, nil
	})
}
