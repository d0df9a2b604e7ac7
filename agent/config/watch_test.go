package config

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

type watched struct {
	*testing.T
	sets chan Set
}

func watch(t *testing.T, path string) watched {
	t.Parallel()
	w := watched{t, make(chan Set, 100)}
	var running sync.WaitGroup
	running.Go(func() { Watch(t.Context(), path, func(set Set) { w.sets <- set }) })
	t.Cleanup(running.Wait)
	return w
}

// expect waits for the names or, given a problem, for an incomplete set with it.
// Any other complete set on the way fails the test, since a node would have acted on it.
func (w watched) expect(want, problem string) {
	w.Helper()
	for {
		select {
		case set := <-w.sets:
			switch {
			case names(set) == want && set.Incomplete == (problem != "") && strings.Contains(strings.Join(set.Problems, "\n"), problem):
				return
			case !set.Incomplete:
				w.Fatalf("got a complete set of %q; want %q with the problem %q", names(set), want, problem)
			}
		case <-time.After(time.Minute):
			w.Fatalf("no set of %q with the problem %q came", want, problem)
		}
	}
}

func TestWatchNeverTakesHalfAFile(t *testing.T) {
	first, second := named("a", "/mnt/a"), "---\n"+named("b", "/mnt/lustre")
	path := write(t, filepath.Join(t.TempDir(), "f.yaml"), first+second)
	w := watch(t, path)
	w.expect("a,b", "")

	slow, err := os.Create(path)
	must(t, err)
	_, err = slow.WriteString(first)
	must(t, err)
	w.expect("", "still open for writing")
	_, err = slow.WriteString(second)
	must(t, err)
	must(t, slow.Close())
	w.expect("a,b", "")

	write(t, path, strings.TrimSuffix(first+second, "tre\n"))
	w.expect("", "cut off within a line")
	write(t, path, first)
	w.expect("a", "")
}

func TestWatchTakesNoNewsAsNoRemoval(t *testing.T) {
	path := filepath.Join(t.TempDir(), "later", "f.yaml")
	w := watch(t, path)
	w.expect("", "no such file")
	write(t, path, clean)
	w.expect("scratch", "")
	write(t, path, "")
	w.expect("", "holds no LustreFileSystem")
	write(t, path, "{apiVersion: v1, kind: List, items: []}")
	w.expect("", "")
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	dir := t.TempDir()
	writeConfigMap(t, dir, "..1", "a.yaml", named("a", "/mnt/a"))
	w := watch(t, dir)
	w.expect("a", "")
	writeConfigMap(t, dir, "..2", "b.yaml", named("b", "/mnt/a"))
	w.expect("b", "")
}
