// Package input reads text and YAML as people save them, within limits, and says where a fault is.
package input

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Finding is an error or a warning about one place in a file.
type Finding struct {
	File string `json:"file,omitempty"`
	// Line counts from 1. It is 0 for the file as a whole.
	Line int `json:"line,omitempty"`
	// Resource is a kind and a name.
	Resource string `json:"resource,omitempty"`
	Field    string `json:"field,omitempty"`
	// Message gives the cause, then the fix.
	Message string `json:"message"`
}

// Findingf returns a finding about a line of a file.
func Findingf(file string, line int, format string, args ...any) Finding {
	return Finding{File: file, Line: line, Message: fmt.Sprintf(format, args...)}
}

// Place returns file:line.
func (f Finding) Place() string {
	if f.Line == 0 {
		return f.File
	}
	return f.File + ":" + strconv.Itoa(f.Line)
}

// String returns one line that is safe for a terminal.
func (f Finding) String() string {
	var parts []string
	for _, part := range []string{f.Place(), f.Resource, f.Field, f.Message} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, strings.Join(parts, ": "))
}

// MaxFindings is how many findings are worth collecting. Reading stops soon after.
const MaxFindings = 50

// Findings is a list of errors.
type Findings []Finding

// Error returns one line for each finding.
func (fs Findings) Error() string {
	lines := make([]string, 0, len(fs))
	for _, f := range fs[:min(len(fs), MaxFindings)] {
		lines = append(lines, f.String())
	}
	if len(fs) > MaxFindings {
		lines = append(lines, "there are more errors; mend these first")
	}
	return strings.Join(lines, "\n")
}

// Err returns nil if the list is empty.
func (fs Findings) Err() error {
	if len(fs) == 0 {
		return nil
	}
	return fs
}
