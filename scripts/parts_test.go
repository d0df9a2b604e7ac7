package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func runParts(t *testing.T, dir, parts, setting string) (output string, exitCode int) {
	script, err := filepath.Abs("run-parts.sh")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(script, "long")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "RESULTS=", "RESUME=", "JOBS=", setting)
	cmd.Stdin = strings.NewReader(parts)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func TestPartsRunSideBySide(t *testing.T) {
	// The first part passes only if the second starts while it runs.
	const parts = "first timeout 20 sh -c 'until [ -e started ]; do sleep 0.1; done'\n" +
		"second touch started; echo noise\n"
	out, code := runParts(t, t.TempDir(), parts, "JOBS=2")
	if code != 0 || strings.Contains(out, "noise") {
		t.Errorf("JOBS=2 exits with %d after\n%s\nwant 0, and the parts' output only in their logs", code, out)
	}
	out, code = runParts(t, t.TempDir(), parts, "JOBS=0")
	if code != 2 || !strings.HasPrefix(out, "JOBS is '0'") {
		t.Errorf("JOBS=0 exits with %d after\n%s\nwant a refusal", code, out)
	}
}

func TestALongRunCanBeResumed(t *testing.T) {
	dir := t.TempDir()
	// The second part fails the first time that it runs. The first would swallow the list of parts, if it could.
	const parts = "a/first cat; echo first >>ran\n" +
		"a/second echo second >>ran; [ -e tried ] || { touch tried; false; } | cat\n" +
		"third echo third >>ran\n"
	for _, step := range []struct {
		resume, ran, ending string
		code                int
	}{
		{"", "first second third", `ok    a/first in .*\nFAIL  a/second; see .*a-second.log\nok    third .*\nlong: 2 of 3 parts passed`, 1},
		{"1", "second", `ok    a/first in .*\nok    a/second .*\nok    third .*\nlong: 3 of 3 parts passed`, 0},
		{"yes", "", `RESUME is 'yes'; give 1 .*`, 2},
		{"1", "", `long: 3 of 3 parts passed`, 0},
		{"", "first second third", `long: 3 of 3 parts passed`, 0},
	} {
		if err := os.WriteFile(filepath.Join(dir, "ran"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		out, code := runParts(t, dir, parts, "RESUME="+step.resume)
		ran, _ := os.ReadFile(filepath.Join(dir, "ran"))
		if got := strings.Join(strings.Fields(string(ran)), " "); got != step.ran {
			t.Errorf("RESUME=%s ran %q, want %q", step.resume, got, step.ran)
		}
		if code != step.code || !regexp.MustCompile(step.ending+"\n$").MatchString(out) {
			t.Errorf("RESUME=%s exits with %d after\n%s\nwant %d after %s", step.resume, code, out, step.code, step.ending)
		}
	}
}
