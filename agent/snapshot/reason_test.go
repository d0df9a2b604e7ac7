package snapshot

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestRunbookHasASectionForEachReason(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	sources, _ := filepath.Glob("*.go")
	found := 0
	for _, path := range sources {
		source, _ := os.ReadFile(path)
		for _, match := range regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1) {
			if found++; !strings.Contains(string(runbook), "\n### "+string(match[1])+"\n") {
				t.Errorf("the runbook has no section for %s", match[1])
			}
		}
	}
	if found == 0 {
		t.Error("no reason was found")
	}
}
