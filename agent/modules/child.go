package modules

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/isolate"
)

// ourRoot leads a child, which has another root, to the files as the agent sees them.
func ourRoot() string { return fmt.Sprintf("/proc/%d/root", os.Getpid()) }

func forChild(path string) string { return filepath.Join(ourRoot(), path) }

// fileCall is a call that reads a user's files, which may be on a file system that has stopped answering.
type fileCall[Request, Response any] struct {
	deadline time.Duration
	inChild  isolate.Call[Request, Response]
	inPlace  func(Request) (Response, error)
}

func newFileCall[Request, Response any](name string, deadline time.Duration, run func(Request) (Response, error)) fileCall[Request, Response] {
	inChild := isolate.Register(name, func(request Request) (Response, error) {
		defer debug.FreeOSMemory() // The child lives on, and may have decompressed modules.
		return run(request)
	})
	return fileCall[Request, Response]{deadline, inChild, run}
}

// do runs the call in this process if the manager was given no pool.
func (c fileCall[Request, Response]) do(ctx context.Context, pool *isolate.Pool, key string, request Request) (Response, error) {
	if pool == nil {
		return c.inPlace(request)
	}
	ctx, cancel := context.WithTimeout(ctx, c.deadline)
	defer cancel()
	return c.inChild.Do(ctx, pool, key, request)
}
