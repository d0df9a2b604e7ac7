package migrate

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/lustre-agent/lustre-agent/agent/config"
)

const (
	// shownInFull is how many notes of one sort are shown before the rest are summed up.
	shownInFull = 5
	// namedInSummary is how many of the rest are named.
	namedInSummary = 50
)

// quoted matches a word in quotes, and no part of a word such as a command's JSON.
var quoted = regexp.MustCompile(`(^| )"(\\.|[^"\\])*"`)

// Summary returns the notes, with repeated ones summed up.
// Notes are of one sort if they are about one kind of object in one file, and differ only in what they quote.
func (r Result) Summary() []config.Finding {
	type sort struct{ file, kind, message string }
	sorts := make([]sort, len(r.Notes))
	names := map[sort][]string{}
	for i, note := range r.Notes {
		kind, name, isObject := strings.Cut(note.Resource, " ")
		if !isObject {
			name = fmt.Sprintf("line %d", note.Line)
		}
		sorts[i] = sort{note.File, kind, quoted.ReplaceAllString(note.Message, `$1"..."`)}
		names[sorts[i]] = append(names[sorts[i]], name)
	}
	var summary []config.Finding
	seen := map[sort]int{}
	for i, note := range r.Notes {
		all := names[sorts[i]]
		switch seen[sorts[i]]++; {
		case seen[sorts[i]] <= shownInFull, len(all) <= 2*shownInFull:
			summary = append(summary, note)
		case seen[sorts[i]] == shownInFull+1:
			summary = append(summary, config.Finding{File: note.File, Message: sumUp(sorts[i].message, all[shownInFull:])})
		}
	}
	return summary
}

func sumUp(message string, names []string) string {
	list := strings.Join(names[:min(len(names), namedInSummary)], ", ")
	if len(names) > namedInSummary {
		list += fmt.Sprintf(" and %d others", len(names)-namedInSummary)
	}
	return fmt.Sprintf("%d more times: %s. That is for %s; --all-warnings prints each", len(names), message, list)
}
