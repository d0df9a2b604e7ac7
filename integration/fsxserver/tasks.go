package fsxserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	typeExport = "EXPORT_TO_REPOSITORY"
	typeImport = "IMPORT_METADATA_FROM_REPOSITORY"
)

// Task is a data repository task.
type Task struct {
	ID             string `json:"TaskId"`
	FileSystemID   string `json:"FileSystemId"`
	Type           string
	Lifecycle      string
	EndTime        float64     `json:",omitempty"`
	Status         *taskStatus `json:",omitempty"`
	FailureDetails *failure    `json:",omitempty"`

	// files is how many were not in S3 when an export was created. Whether it takes later ones is unconfirmed.
	files int
}

type taskStatus struct{ TotalCount, SucceededCount, FailedCount int }

func (t *Task) isRunning() bool { return t.Lifecycle == "PENDING" || t.Lifecycle == "EXECUTING" }

// Exports returns all export tasks that were ever created.
func (s *Server) Exports() (all []Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, task := range s.exports {
		all = append(all, *task)
	}
	return all
}

// LostFiles counts the files that were not in S3 when their file system was deleted. See [FileSystem.Unexported].
func (s *Server) LostFiles() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lostFiles
}

// refuseWhileBusy returns refused if a task of the file system is running. That task then moves on, as time passes.
func (s *Server) refuseWhileBusy(id string, refused *Error) *Error {
	for _, a := range s.associationsOf(id) {
		if a.isImporting() {
			a.Import = "SUCCEEDED"
			return refused
		}
	}
	for _, task := range s.exports {
		if task.FileSystemID == id && task.isRunning() {
			s.advanceExport(task)
			return refused
		}
	}
	return nil
}

type taskRequest struct {
	ClientRequestToken string
	FileSystemID       string `json:"FileSystemId"`
	Type               string
	Report             *struct{ Enabled bool }
}

func (s *Server) createTask(r taskRequest) (any, *Error) {
	return once(s, r.ClientRequestToken, r, func() (any, *Error) {
		fs, failure := s.find(r.FileSystemID)
		if failure != nil {
			return nil, failure
		}
		// Guide: "API permissions: actions, resources, and conditions reference".
		onTask := access{action: "fsx:CreateDataRepositoryTask", resource: arnOfFSx + "task/*"}
		if failure := cmp.Or(s.authorize(onTask), r.check(fs, s.associationsOf(fs.ID))); failure != nil {
			return nil, failure
		}
		busy := refusal("DataRepositoryTaskExecuting", "another task is running on %s", fs.ID)
		if failure := s.refuseWhileBusy(fs.ID, busy); failure != nil {
			return nil, failure
		}
		task := &Task{
			ID:           fmt.Sprintf("task-e%016x", len(s.exports)+1),
			FileSystemID: fs.ID,
			Type:         r.Type,
			Lifecycle:    "PENDING",
			files:        fs.Unexported,
		}
		s.exports = append(s.exports, task)
		return struct{ DataRepositoryTask *Task }{task}, nil
	})
}

func (r taskRequest) check(fs *FileSystem, associations []*Association) *Error {
	return firstBroken([]rule{{
		source: "the stand-in",
		text:   "only exports are served",
		broken: r.Type != typeExport,
	}, {
		source: "CreateDataRepositoryTaskInput.Report, CompletionReport.Enabled",
		text:   "Report is required, and an enabled one needs a scope, a path and a format",
		broken: r.Report == nil || r.Report.Enabled,
	}, {
		source: "CreateDataRepositoryTask",
		text:   "no data repository is linked",
		broken: len(associations) == 0 && fs.LustreConfiguration.DataRepositoryConfiguration == nil,
	}, {
		source: "DeleteFileSystem",
		text:   "automatic export must be disabled before an export task",
		broken: slices.ContainsFunc(associations, func(a *Association) bool { return len(a.S3.AutoExportPolicy.Events) > 0 }),
	}, {
		source: "unconfirmed",
		text:   "an association is not AVAILABLE",
		broken: slices.ContainsFunc(associations, func(a *Association) bool { return a.Lifecycle != "AVAILABLE" }),
	}, {
		source: "unconfirmed",
		text:   "the file system is " + fs.Lifecycle,
		broken: fs.Lifecycle != "AVAILABLE",
	}})
}

func (s *Server) advanceExport(task *Task) {
	if s.faults.Frozen || !task.isRunning() {
		return
	}
	if task.Lifecycle == "PENDING" {
		task.Lifecycle = "EXECUTING"
		return
	}
	task.Lifecycle = cmp.Or(s.faults.ExportEnds, "SUCCEEDED")
	task.EndTime = now()
	task.Status = &taskStatus{TotalCount: task.files}
	switch task.Lifecycle {
	case "SUCCEEDED":
		task.Status.SucceededCount = task.files
		if fs, missing := s.find(task.FileSystemID); missing == nil {
			fs.Unexported -= task.files
		}
	case "FAILED":
		task.Status.FailedCount = task.files
		task.FailureDetails = &failure{FailureMessage}
	}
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

type taskQuery struct {
	associationQuery
	IDs []string `json:"TaskIds"`
}

type taskList struct {
	DataRepositoryTasks []*Task
	NextToken           string `json:",omitempty"`
}

// describeTasks serves exports by their IDs, and imports by their file system.
func (s *Server) describeTasks(r taskQuery) (any, *Error) {
	if len(r.IDs) == 0 {
		return s.describeImports(r.associationQuery)
	}
	var found []*Task
	for _, id := range r.IDs {
		i := slices.IndexFunc(s.exports, func(task *Task) bool { return task.ID == id })
		if i < 0 {
			return nil, refusal("DataRepositoryTaskNotFound", "there is no task %s", id)
		}
		found = append(found, s.exports[i])
	}
	var answer taskList
	answer.DataRepositoryTasks, answer.NextToken = page(found, r.NextToken)
	for _, task := range answer.DataRepositoryTasks {
		s.advanceExport(task)
	}
	return answer, nil
}

func (s *Server) describeImports(r associationQuery) (any, *Error) {
	matching, refused := s.matching(r)
	if refused != nil {
		return nil, refused
	}
	if r.NextToken == "" {
		for _, a := range matching {
			s.startImport(a)
		}
	}
	var answer taskList
	matching, answer.NextToken = page(slices.DeleteFunc(matching, func(a *Association) bool { return a.Import == "" }), r.NextToken)
	for _, a := range matching {
		switch {
		case s.faults.Frozen:
		case a.Import == "PENDING":
			a.Import = "EXECUTING"
		case a.Import == "EXECUTING":
			a.Import = cmp.Or(s.faults.ImportEnds, "SUCCEEDED")
		}
		answer.DataRepositoryTasks = append(answer.DataRepositoryTasks, &Task{
			ID: strings.Replace(a.ID, "dra", "task", 1), FileSystemID: a.FileSystemID, Type: typeImport, Lifecycle: a.Import,
		})
	}
	return answer, nil
}
