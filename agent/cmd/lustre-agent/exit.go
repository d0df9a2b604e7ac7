package main

import "errors"

const (
	exitFailed   = 1
	exitBadInput = 2
)

// errReported ends a command with exit code 1 after it has printed why.
var errReported = errors.New("not ready")

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// badInput marks an error as the user's to mend, which is exit code 2.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}
