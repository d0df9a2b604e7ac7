package snapshot

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"
)

func allReasons(t *testing.T) (reasons []string) {
	sources, _ := filepath.Glob("*.go")
	for _, path := range sources {
		source, _ := os.ReadFile(path)
		for _, match := range regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1) {
			reasons = append(reasons, string(match[1]))
		}
	}
	if len(reasons) == 0 {
		t.Fatal("no reason was found")
	}
	return reasons
}

// A reason that no test or script names cannot have been provoked.
func TestEachReasonIsNamedInATest(t *testing.T) {
	words := map[string]bool{}
	for _, pattern := range []string{"../*/*_test.go", "../node/testdata/*.txt", "../../integration/*/*_test.go"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
				words[word] = true
			}
		}
	}
	for _, reason := range allReasons(t) {
		if !words[reason] {
			t.Errorf("no test names %s", reason)
		}
	}
}

func TestRunbookHasASectionForEachReason(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, reason := range allReasons(t) {
		if !strings.Contains(string(runbook), "\n### "+reason+"\n") {
			t.Errorf("the runbook has no section for %s", reason)
		}
	}
}
