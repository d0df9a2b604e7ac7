package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/metrics"
)

const (
	// instanceHeader is on every answer, with a value that only this process has.
	instanceHeader = "Lustre-Agent-Instance"

	portCheckInterval = time.Minute
	portCheckRetry    = 3 * time.Second
	portCheckTimeout  = 10 * time.Second
	// missesUntilTaken is more than one, so that a busy moment is not taken for a clash.
	missesUntilTaken = 3
)

// portCheck finds out whether the agent's port leads to the agent, by asking it for /healthz as the kubelet does.
// That listening succeeded is no proof: another pod's hostPort holds no socket, and diverts the traffic all the same.
type portCheck struct {
	port     int
	url      string
	instance string
	client   *http.Client
}

// newPortCheck takes options that [metrics.NewServer] has accepted.
func newPortCheck(options metrics.ServerOptions) *portCheck {
	host, port, _ := net.SplitHostPort(options.Address)
	number, _ := net.LookupPort("tcp", port)
	host = cmp.Or(host, os.Getenv("AGENT_POD_IP"), "127.0.0.1")
	target := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/healthz"}
	if options.CertFile != "" {
		target.Scheme = "https"
	}
	return &portCheck{
		port: number, url: target.String(), instance: rand.Text(),
		client: &http.Client{
			Timeout:       portCheckTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				// A connection that is kept would not notice a new diversion.
				DisableKeepAlives: true,
				// The certificate is not for this address, and nothing secret is sent.
				TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
			},
		},
	}
}

// mark makes the handler's answers recognisable.
func (c *portCheck) mark(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(instanceHeader, c.instance)
		handler.ServeHTTP(w, r)
	})
}

func (c *portCheck) reachesAgent(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return false
	}
	response, err := c.client.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.Header.Get(instanceHeader) == c.instance
}

// watch checks until ctx ends. After each check it calls found with the port if that is taken, or else with 0.
func (c *portCheck) watch(ctx context.Context, found func(takenPort int)) {
	misses := 0
	pause := portCheckRetry
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if c.reachesAgent(ctx) {
			misses = 0
			pause = portCheckInterval
			found(0)
			continue
		}
		misses++
		pause = portCheckRetry
		if misses >= missesUntilTaken {
			found(c.port)
		}
	}
}
