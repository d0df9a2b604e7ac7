package metrics

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	diagnosisDeadline = 50 * time.Second
	// diagnosisReuse is how long an answer is served again. A diagnosis sends packets to the servers,
	// and whoever can reach the port must not be able to multiply them.
	diagnosisReuse = 5 * time.Second
)

// sharedDoctor runs one diagnosis at a time, and gives its answer to all who ask meanwhile.
type sharedDoctor struct {
	diagnose func(context.Context) ([]byte, error)

	mu     sync.Mutex
	latest *diagnosis
}

type diagnosis struct {
	done  chan struct{}
	body  []byte
	err   error
	ended time.Time
}

func (d *diagnosis) expired() bool {
	select {
	case <-d.done:
		return time.Since(d.ended) > diagnosisReuse
	default:
		return false
	}
}

func (s *sharedDoctor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d := s.current(r.Context())
	select {
	case <-d.done:
		writeJSON(w, d.body, d.err)
	case <-r.Context().Done():
	}
}

func (s *sharedDoctor) current(ctx context.Context) *diagnosis {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || s.latest.expired() {
		d := &diagnosis{done: make(chan struct{})}
		s.latest = d
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), diagnosisDeadline)
			defer cancel()
			d.body, d.err = s.diagnose(ctx)
			d.ended = time.Now()
			close(d.done)
		}()
	}
	return s.latest
}
