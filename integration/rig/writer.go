package rig

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Writer is a program in a guest that writes and syncs some paths over and over. Its times are on the host's clock.
type Writer struct {
	// Paths are files, which it rewrites, or directories, in which it makes new files.
	Paths []string

	guest *lab.Guest
	conn  net.Conn

	mu       sync.Mutex
	synced   map[string][]syncedWrite
	failures int
}

type syncedWrite struct {
	round int
	at    time.Time
}

// StartWriter starts a writer that runs until [Writer.Stop] or the end of the test.
func StartWriter(t testing.TB, l *lab.Lab, g *lab.Guest, every time.Duration, paths ...string) *Writer {
	t.Helper()
	program, err := lab.Build("integration/cmd/writer")
	lab.Check(t, err)
	lab.Check(t, g.Install(lab.Context(t), program, "/usr/local/bin/writer"))
	listener, err := l.Listen("tcp", lab.HostAddr(g.NICs[0].Network).String()+":0")
	lab.Check(t, err)
	defer listener.Close()
	lab.Check(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(lab.Patience)))
	g.Sh(t, "writer -report %s -every %v %s >/dev/console 2>&1 &", listener.Addr(), every, strings.Join(paths, " "))
	conn, err := listener.Accept()
	lab.Check(t, err)

	w := &Writer{Paths: paths, guest: g, conn: conn, synced: map[string][]syncedWrite{}}
	t.Cleanup(w.Stop)
	go w.listen()
	w.Await(t)
	return w
}

// StartWitness starts a writer that each second rewrites a file on each of these targets, such as MDT0000 and OST0001.
// What it can do is the truth about the file system. The guest must have mounted that, and have Lustre's tools.
func StartWitness(t testing.TB, l *lab.Lab, g *lab.Guest, prefix string, targets ...string) *Writer {
	t.Helper()
	var files []string
	for _, target := range targets {
		files = append(files, PlaceFile(t, g, prefix, target))
	}
	return StartWriter(t, l, g, time.Second, files...)
}

// PlaceFile makes the directory PREFIX-TARGET with a file whose data is on the target, and returns the file's path.
// The guest needs Lustre's tools.
func PlaceFile(t testing.TB, g *lab.Guest, prefix, target string) string {
	t.Helper()
	var index int
	_, err := fmt.Sscanf(target[3:], "%x", &index)
	lab.Check(t, err)
	script := "lfs mkdir -i 0 %[1]s; lfs setstripe -c 1 -i %[2]d %[1]s/file; lfs getstripe -i %[1]s/file"
	if strings.HasPrefix(target, "MDT") {
		script = "lfs mkdir -i %[2]d %[1]s; lfs setstripe -E 64K -L mdt %[1]s/file; lfs getstripe -m %[1]s/file"
	}
	// Lustre takes the index as a wish, and passes over an OST that the MDT has not connected to yet.
	home := prefix + "-" + target
	g.Await(t, "rm -rf %[1]s; got=$("+script+"); echo the file went to index $got; test $got = %[2]d", home, index)
	return home + "/file"
}

func (w *Writer) listen() {
	for lines := bufio.NewScanner(w.conn); lines.Scan(); {
		var path string
		write := syncedWrite{at: time.Now()}
		_, err := fmt.Sscanf(lines.Text(), "ok %d %s", &write.round, &path)
		w.mu.Lock()
		if err == nil {
			w.synced[path] = append(w.synced[path], write)
		} else {
			w.failures++
		}
		w.mu.Unlock()
	}
}

// Stop ends the writer. It does not wait for that.
func (w *Writer) Stop() { w.conn.Close() }

// Pause stops every writer in the guest for a while. Writes that have begun go on.
func (w *Writer) Pause(t testing.TB, length time.Duration) {
	t.Helper()
	w.guest.Sh(t, "kill -STOP $(pidof writer); sleep %g; kill -CONT $(pidof writer)", length.Seconds())
}

// Failures counts the writes that ended with an error. The errors are on the guest's console.
func (w *Writer) Failures() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failures
}

// SyncedAfter returns the first moment by which each path had been synced since a time. With no paths it means all.
func (w *Writer) SyncedAfter(since time.Time, paths ...string) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(paths) == 0 {
		paths = w.Paths
	}
	last := since
	for _, path := range paths {
		writes := w.synced[path]
		i := slices.IndexFunc(writes, func(write syncedWrite) bool { return write.at.After(since) })
		if i < 0 {
			return time.Time{}, fmt.Errorf("%s has not synced %s since %s", w.guest.Name, path, since.Format(time.TimeOnly))
		}
		if writes[i].at.After(last) {
			last = writes[i].at
		}
	}
	return last, nil
}

// Await waits until each path has been synced once more. With no paths it means all.
func (w *Writer) Await(t testing.TB, paths ...string) {
	t.Helper()
	w.AwaitAfter(t, time.Now(), paths...)
}

// AwaitAfter waits until [Writer.SyncedAfter] has an answer.
func (w *Writer) AwaitAfter(t testing.TB, since time.Time, paths ...string) (at time.Time) {
	t.Helper()
	lab.Eventually(t, func(context.Context) (err error) {
		at, err = w.SyncedAfter(since, paths...)
		return err
	})
	return at
}

// WritingDuring adds up the parts of these spans in which the writer worked: it synced every path within the next 5 s.
func (w *Writer) WritingDuring(spans ...Span) time.Duration {
	const step = 100 * time.Millisecond
	var total time.Duration
	for _, span := range spans {
		end := cmp.Or(span.To, time.Now())
		for now := span.From; now.Before(end); now = now.Add(step) {
			at, err := w.SyncedAfter(now)
			if err == nil && at.Sub(now) < 5*time.Second {
				total += step
			}
		}
	}
	return total
}

// WantIntact checks each file that a stopped writer made in its directories and was told is synced.
// The reader is another guest, which has the same paths and none of the data in its cache.
func (w *Writer) WantIntact(t testing.TB, reader *lab.Guest) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, dir := range w.Paths {
		// A file whose write failed may be unreadable.
		sums := reader.Sh(t, "cd %s; sha256sum * || true", dir) + "\n"
		for _, write := range w.synced[dir] {
			want := sha256.Sum256([]byte(strings.Repeat(fmt.Sprintln(write.round), 1000)))
			if !strings.Contains(sums, fmt.Sprintf("%x  %d\n", want, write.round)) {
				t.Errorf("%s/%d was synced at %s, and is now missing or wrong", dir, write.round, write.at.Format(time.TimeOnly))
			}
		}
		t.Logf("checked %d synced files in %s", len(w.synced[dir]), dir)
	}
}
