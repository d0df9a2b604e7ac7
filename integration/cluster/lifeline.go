package cluster

import (
	"errors"
	"net/http"
	"strings"
	"sync"
)

// errKilled is all that a killed controller hears.
var errKilled = errors.New("the controller was killed")

// Lifeline kills a controller at a chosen write, to Kubernetes or to AWS. That write takes effect and its reply is lost.
// No later request leaves the controller. Events do not count as writes.
type Lifeline struct {
	mutex  sync.Mutex
	writes int
	kill   func()
}

// NewLifeline returns a lifeline that calls kill after so many writes.
func NewLifeline(writes int, kill func()) *Lifeline {
	return &Lifeline{writes: writes, kill: kill}
}

// Wrap puts a transport on the lifeline. It suits rest.Config.Wrap.
func (l *Lifeline) Wrap(next http.RoundTripper) http.RoundTripper {
	return mortalTransport{l, next}
}

type mortalTransport struct {
	*Lifeline
	next http.RoundTripper
}

func (t mortalTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mutex.Lock()
	if t.writes <= 0 {
		t.mutex.Unlock()
		return nil, errKilled
	}
	if !isWrite(request) {
		t.mutex.Unlock()
		return t.next.RoundTrip(request)
	}
	// Writes go one at a time, so that none follows the last.
	defer t.mutex.Unlock()
	response, err := t.next.RoundTrip(request)
	t.writes--
	if t.writes > 0 {
		return response, err
	}
	if err == nil {
		_ = response.Body.Close()
	}
	t.kill()
	return nil, errKilled
}

func isWrite(request *http.Request) bool {
	if operation := request.Header.Get("X-Amz-Target"); operation != "" {
		return !strings.Contains(operation, ".Describe")
	}
	path := request.URL.Path
	return request.Method != http.MethodGet && strings.HasPrefix(path, "/api") && !strings.Contains(path, "/events")
}
