package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"
)

const (
	// Polling sees what inotify misses: a swapped link, a replaced parent, a network file system.
	pollInterval = time.Second
	// settleTime outlasts an editor's or a script's steps of renaming, truncating and writing.
	settleTime = 300 * time.Millisecond
)

var errBeingWritten = errors.New("the file is still open for writing; it is read once it is closed")

// Watch calls deliver with what [Load] makes of path: at once, and after each change. It returns when ctx ends.
//
// A file that is still open for writing, or was cut off within a line, makes the set incomplete and is not read.
func Watch(ctx context.Context, path string, deliver func(Set)) {
	w := watcher{path: path, whole: map[string][]byte{}}
	last := w.load()
	deliver(last)
	// The first look is never taken as settled, since a write may have come just after it.
	var loaded string
	for sleep(ctx, pollInterval) {
		stamp := w.stamp()
		if stamp == loaded || !sleep(ctx, settleTime) || w.stamp() != stamp {
			continue
		}
		set := w.load()
		if w.stamp() != stamp {
			continue
		}
		if loaded = stamp; w.busy {
			// Closing a file does not change its stamp.
			loaded = ""
		}
		if !reflect.DeepEqual(set, last) {
			last = set
			deliver(set)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

type watcher struct {
	path string
	// whole is each file's last content that did not look cut off.
	whole map[string][]byte
	// busy is set if the last load met a writer.
	busy bool
}

// stamp changes whenever a file does. It is never empty.
func (w *watcher) stamp() string {
	files, _ := listFiles([]string{w.path})
	var stamp strings.Builder
	fmt.Fprintln(&stamp, len(files))
	for _, f := range files {
		fmt.Fprintln(&stamp, f.path, f.err)
		if info, err := os.Stat(f.path); err == nil {
			fmt.Fprintln(&stamp, info.Size(), info.Mode(), info.ModTime().UnixNano(), changeTime(info))
		}
	}
	return stamp.String()
}

func (w *watcher) load() Set {
	files, _ := listFiles([]string{w.path})
	w.busy = false
	for i := range files {
		f := &files[i]
		if f.err == nil {
			f.err = checkRegular(f.path)
		}
		if f.err == nil && isOpenForWriting(f.path) {
			f.err, w.busy = errBeingWritten, true
		}
	}
	files = readFiles(files)
	whole := map[string][]byte{}
	for i := range files {
		f := &files[i]
		if f.err == nil && isCutOff(f.data, w.whole[f.name]) {
			f.err = errors.New("the file is the previous one cut off within a line; write it again or, if that is meant, end it with a line break")
		}
		if whole[f.name] = f.data; f.err != nil || len(f.data) == 0 {
			whole[f.name] = w.whole[f.name]
		}
	}
	w.whole = whole
	return load(files).set()
}

// isCutOff catches the writer that died, and left something that may still be valid, like `mountRoot: /mnt/lus`.
func isCutOff(data, previous []byte) bool {
	rest, isPrefix := bytes.CutPrefix(previous, data)
	return isPrefix && len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) && len(bytes.TrimSpace(rest)) > 0
}
