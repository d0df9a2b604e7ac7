// Package rig drives the real lustre-agent binary from outside, in a guest of the lab or on its simulated node.
package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Node is somewhere that the agent can run: a [GuestNode] or a [SimulatedNode].
type Node interface {
	// Command runs lustre-agent with these arguments, to its end.
	Command(ctx context.Context, args ...string) (lab.Result, error)
	// ConfigPath is the file that WriteConfig replaces.
	ConfigPath() string
	WriteConfig(ctx context.Context, text string) error
	// Start begins `lustre-agent run` with these flags.
	Start(ctx context.Context, flags ...string) error
	// Stop signals the agent and waits until it has exited.
	Stop(ctx context.Context, signal syscall.Signal) error
	// Log is what every agent that was started has written.
	Log() string
	// HTTP returns the agent's address, and a client that reaches it.
	HTTP() (url string, client *http.Client)
	// CutOff drops this node's traffic with the server at an address, until heal is called.
	CutOff(server string) (heal func() error, err error)
}

// Get reads a page of the running agent.
func Get(ctx context.Context, node Node, path string) (status int, body []byte, err error) {
	url, client := node.HTTP()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+path, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// Status reads the running agent's snapshot.
func Status(ctx context.Context, node Node) (*snapshot.Node, error) {
	status, body, err := Get(ctx, node, "/status")
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("/status answered %d: %s", status, body)
	}
	var state snapshot.Node
	return &state, json.Unmarshal(body, &state)
}

// Await returns the first settled snapshot that meets every condition. If ctx ends first, the error shows the last one.
func Await(ctx context.Context, node Node, conditions ...Condition) (*snapshot.Node, error) {
	last := ctx.Err()
	for pause := 50 * time.Millisecond; ctx.Err() == nil; pause = min(pause*5/4, time.Second) {
		state, err := Status(ctx, node)
		if err == nil {
			if err = check(state, append([]Condition{Settled}, conditions...)); err == nil {
				return state, nil
			}
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		time.Sleep(pause)
	}
	return nil, last
}
