//go:build lustre

package failover

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

var recordTo = flag.String("record", "", "a directory in which TestPair records each step, for the replay in agent/lustre")

// importNews are the lines of an import file whose change is worth a new copy.
var importNews = regexp.MustCompile(`(?m)^ *(state|failover_nids|current_connection): .*$`)

// recording is a series of files, each named by the second in which it was read and by its path.
// The file "servers" is the truth: a line for each server that answers, with the targets that it has.
type recording struct {
	txtar.Archive
	start time.Time
	// latest is what was last kept of each path.
	latest map[string]string
}

// record follows a client's imports until stop is called, and then saves what it saw.
func (s site) record(name string, c client) (stop func()) {
	const find = "find /proc/fs/lustre /sys/kernel/debug/lustre -name import -path '*/[mo][dsg]c/*'"
	imports := strings.Fields(c.sh(find))
	r := recording{start: time.Now(), latest: map[string]string{}}
	r.Comment = fmt.Appendf(nil, "Recorded by TestPair in integration/failover, on a %s client.\n", c.guest.Lustre)
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			truth := s.describeServers()
			r.addIfNew("servers", truth, truth)
			for _, file := range imports {
				r.addImport(ctx, c.guest.Guest, file)
			}
		}
	}()
	return func() {
		// One more round, for the state in which the step ended.
		time.Sleep(2 * time.Second)
		cancel()
		<-done
		file := filepath.Join(*recordTo, name+"-"+c.guest.Lustre+".txtar")
		lab.Check(s.t, os.WriteFile(file, txtar.Format(&r.Archive), 0o644))
	}
}

func (s site) describeServers() string {
	var text strings.Builder
	for _, server := range []*lab.Guest{s.pair.A, s.pair.B} {
		if s.pair.Answers(server) {
			fmt.Fprintln(&text, strings.TrimSpace(lab.NID(server.Addr())+" "+strings.Join(s.pair.TargetsOn(server), " ")))
		}
	}
	return text.String()
}

// addImport keeps a device's import and state files, if the import has news.
func (r *recording) addImport(ctx context.Context, g *lab.Guest, file string) {
	text, err := g.ReadFile(ctx, file)
	if err != nil {
		return
	}
	_, device, _ := strings.Cut(path.Dir(file), "/lustre/")
	news := strings.Join(importNews.FindAllString(string(text), -1), "\n")
	if !r.addIfNew(device+"/import", string(text), news) {
		return
	}
	state, err := g.ReadFile(ctx, path.Dir(file)+"/state")
	if err == nil {
		r.addIfNew(device+"/state", string(state), string(state))
	}
}

// addIfNew keeps a file unless its gist is the same as the last time.
func (r *recording) addIfNew(name, text, gist string) (added bool) {
	if before, known := r.latest[name]; known && before == gist {
		return false
	}
	r.latest[name] = gist
	r.Files = append(r.Files, txtar.File{Name: fmt.Sprint(time.Since(r.start).Truncate(time.Second), " ", name), Data: []byte(text)})
	return true
}
