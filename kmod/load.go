package kmod

import "errors"

// ErrInUse is the cause when a module cannot be unloaded because something uses it.
var ErrInUse = errors.New("in use")

// Outcome is what [Load] did.
type Outcome struct {
	// Loaded are the modules that the call left in the kernel, in the order in which they went in.
	Loaded []string `json:"loaded"`
	// Skipped says why optional steps did not load.
	Skipped map[string]*Problem `json:"skipped,omitempty"`
}
