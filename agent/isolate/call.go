// Package isolate runs calls that may hang in child processes, each with a deadline.
//
// A call into Lustre can sleep in the kernel for ever and ignore SIGKILL. In the agent's own process that
// would pin a thread and keep the process from ending. A child is the same binary, started again; it joins
// the host's mount namespace, so calls use plain host paths.
//
// Every program that uses a [Pool], test binaries too, must call [ServeIfChild] first.
package isolate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

type handler func(json.RawMessage) (json.RawMessage, error)

var handlers = map[string]handler{}

// Call is a function that runs in a child. Its request and response travel as JSON.
type Call[Request, Response any] struct {
	name     string
	readOnly bool
}

// Register names a function that children can run. Call it when a package variable is initialised.
// The function runs on the child's main thread, the only one that is in the host's mount namespace,
// so it must not hand paths to other goroutines.
func Register[Request, Response any](name string, run func(Request) (Response, error)) Call[Request, Response] {
	if _, taken := handlers[name]; taken {
		panic("isolate: two calls are named " + name)
	}
	handlers[name] = func(raw json.RawMessage) (json.RawMessage, error) {
		var request Request
		if err := json.Unmarshal(raw, &request); err != nil {
			return nil, err
		}
		response, runErr := run(request)
		encoded, err := json.Marshal(response)
		if err != nil {
			return nil, err
		}
		return encoded, runErr
	}
	return Call[Request, Response]{name: name}
}

// ReadOnly returns the call marked as one that changes nothing, so that it may run on after its deadline.
// Its child is then killed by [Interrupt], and not at once.
func (c Call[Request, Response]) ReadOnly() Call[Request, Response] {
	c.readOnly = true
	return c
}

// IsAmong reports whether this call, with this key, is in a list from [Pool.Stuck].
func (c Call[Request, Response]) IsAmong(stuck []snapshot.StuckChild, key string) bool {
	id := message{Call: c.name, Key: key}.id()
	return slices.ContainsFunc(stuck, func(child snapshot.StuckChild) bool {
		return child.Call == id || child.Call == unnamedCall(markName(id))
	})
}

// Do runs the call in a child and waits for it, or for ctx to end.
//
// The key names what the call works on, such as a path. While an earlier call with the same name and key
// is still in the kernel, even one left by an earlier agent, Do returns [ErrBusy] and starts nothing.
//
// When ctx ends the child is killed and Do returns ctx's error, but the kernel may still finish the work.
// An error from the function keeps its text and its errno, and the response comes back with it.
func (c Call[Request, Response]) Do(ctx context.Context, pool *Pool, key string, request Request) (Response, error) {
	var response Response
	body, err := json.Marshal(request)
	if err != nil {
		return response, fmt.Errorf("%s: %w", c.name, err)
	}
	answer, err := pool.do(ctx, message{Call: c.name, Key: key, Body: body, readOnly: c.readOnly})
	if err != nil {
		return response, err
	}
	if len(answer.Body) > 0 {
		if err := json.Unmarshal(answer.Body, &response); err != nil {
			return response, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return response, answer.err()
}
