package metrics

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// listenRetry is the pause between attempts to take a busy port.
const listenRetry = 2 * time.Second

// ServerOptions say where and to whom a [Server] answers.
type ServerOptions struct {
	Address string
	// CertFile and KeyFile turn on TLS.
	CertFile, KeyFile string
	// TokenFile holds the bearer token that every path but /healthz and /readyz asks for.
	TokenFile string
}

// Server is the agent's HTTP server. It follows changes of its certificate and token.
type Server struct {
	address string
	tls     *tls.Config
	token   *reloaded[tokenDigest]
	log     *slog.Logger
}

// NewServer checks the options and reads the files that they name. It does not listen yet.
func NewServer(options ServerOptions, log *slog.Logger) (*Server, error) {
	_, port, err := net.SplitHostPort(options.Address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; write HOST:PORT or :PORT, such as :9988", err)
	}
	if (options.CertFile == "") != (options.KeyFile == "") {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	s := &Server{address: options.Address, log: log}
	keepLast := func(err error) { log.Warn("keeping the credentials read before", "error", err) }
	if options.CertFile != "" {
		pair, err := load(func() (*tls.Certificate, error) { return readKeyPair(options.CertFile, options.KeyFile) }, keepLast)
		if err != nil {
			return nil, err
		}
		s.tls = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.get(), nil },
		}
	}
	if options.TokenFile != "" {
		if s.tls == nil {
			return nil, errors.New("a token without TLS would cross the network in clear text; add a certificate and its key")
		}
		if s.token, err = load(func() (tokenDigest, error) { return readToken(options.TokenFile) }, keepLast); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Run serves handler until ctx ends, and calls listening with the URL once it has the port.
// While the port cannot be had it keeps trying, since mounts matter more than metrics.
func (s *Server) Run(ctx context.Context, handler http.Handler, listening func(url string)) {
	if s.token != nil {
		handler = requireToken(s.token, handler)
	}
	reported := ""
	for {
		err := s.serve(ctx, handler, listening)
		if ctx.Err() != nil {
			return
		}
		if err.Error() != reported {
			reported = err.Error()
			s.log.Error("cannot serve HTTP, and will keep trying; free the port or choose another with --listen", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(listenRetry):
		}
	}
}

func (s *Server) serve(ctx context.Context, handler http.Handler, listening func(url string)) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	scheme := "http"
	if s.tls != nil {
		scheme, listener = "https", tls.NewListener(listener, s.tls)
	}
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		// A port scanner's failed handshakes are not worth a warning.
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	listening(scheme + "://" + listener.Addr().String())
	return server.Serve(listener)
}
