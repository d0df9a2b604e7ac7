package isolate

import (
	"encoding/json"
	"errors"
	"syscall"
)

// ErrBusy means that an earlier call on the same thing has not returned.
var ErrBusy = errors.New("an earlier call has not returned")

type message struct {
	Call string          `json:"call"`
	Key  string          `json:"key"`
	Body json.RawMessage `json:"body"`
	// readOnly is for the pool, and is not sent.
	readOnly bool
}

func (m message) id() string {
	if m.Key == "" {
		return m.Call
	}
	return m.Call + " " + m.Key
}

type reply struct {
	Body  json.RawMessage `json:"body,omitempty"`
	Error string          `json:"error,omitempty"`
	Errno syscall.Errno   `json:"errno,omitempty"`
	Busy  bool            `json:"busy,omitempty"`
}

func newReply(body json.RawMessage, err error) reply {
	r := reply{Body: body}
	if err != nil {
		r.Error = err.Error()
		r.Busy = errors.Is(err, ErrBusy)
		errors.As(err, &r.Errno)
	}
	return r
}

func (r reply) err() error {
	switch {
	case r.Busy:
		return &childError{r.Error, ErrBusy}
	case r.Errno != 0:
		return &childError{r.Error, r.Errno}
	case r.Error != "":
		return errors.New(r.Error)
	}
	return nil
}

type childError struct {
	text  string
	cause error
}

func (e *childError) Error() string { return e.text }
func (e *childError) Unwrap() error { return e.cause }
