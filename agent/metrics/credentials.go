package metrics

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"
)

// rereadAfter is how soon a rotated certificate or token is noticed.
const rereadAfter = 10 * time.Second

// reloaded is a value from files that may be replaced while the agent runs. A bad replacement keeps the last good value.
type reloaded[T any] struct {
	read   func() (T, error)
	report func(error)

	mu    sync.Mutex
	value T
	when  time.Time
}

func load[T any](read func() (T, error), report func(error)) (*reloaded[T], error) {
	value, err := read()
	if err != nil {
		return nil, err
	}
	return &reloaded[T]{read: read, report: report, value: value, when: time.Now()}, nil
}

func (r *reloaded[T]) get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.when) >= rereadAfter {
		r.when = time.Now()
		if value, err := r.read(); err != nil {
			r.report(err)
		} else {
			r.value = value
		}
	}
	return r.value
}

func readKeyPair(certFile, keyFile string) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("read the certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

// tokenDigest has one length for every token, so that comparing takes one time.
type tokenDigest [sha256.Size]byte

func readToken(path string) (tokenDigest, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return tokenDigest{}, fmt.Errorf("read the token: %w", err)
	}
	token := bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\uFEFF")))
	if len(token) == 0 || bytes.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		return tokenDigest{}, fmt.Errorf("%s does not hold a token; write one word of ASCII characters into it", path)
	}
	return sha256.Sum256(token), nil
}

// requireToken guards all but the two probes, which the kubelet asks without credentials.
func requireToken(token *reloaded[tokenDigest], next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			want, got := token.get(), sha256.Sum256([]byte(strings.TrimSpace(given)))
			if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, "send the agent's metrics token as a bearer token", http.StatusUnauthorized)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
