package metrics

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// secured returns options with httptest's certificate, and a client that trusts it.
func secured(t *testing.T, token string) (ServerOptions, *http.Client) {
	t.Helper()
	donor := httptest.NewTLSServer(nil)
	t.Cleanup(donor.Close)
	pair := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return ServerOptions{
		Address:   "127.0.0.1:0",
		CertFile:  writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		KeyFile:   writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		TokenFile: writeFile(t, []byte(token)),
	}, donor.Client()
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func start(t *testing.T, options ServerOptions) (urls chan string, log logLines) {
	t.Helper()
	urls, log = make(chan string, 1), make(logLines, 10)
	server, err := NewServer(options, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	go server.Run(t.Context(), NewHandler(sourcesOf(troubledNode())), func(url string) { urls <- url })
	return urls, log
}

func statusCode(t *testing.T, client *http.Client, url, authorization string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	answer, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	_ = answer.Body.Close()
	return answer.StatusCode
}

func TestTokenGuardsAllButProbes(t *testing.T) {
	options, client := secured(t, "\uFEFFsesame\r\n")
	urls, _ := start(t, options)
	url := <-urls
	for _, tt := range []struct {
		path, authorization string
		want                int
	}{
		{"/metrics", "Bearer sesame", 200},
		{"/metrics", "bearer sesame", 200},
		{"/metrics", "", 401},
		{"/metrics", "Bearer ", 401},
		{"/metrics", "Bearer sesam", 401},
		{"/metrics", "Basic sesame", 401},
		{"/status", "", 401},
		{"/doctor", "", 401},
		{"/healthz", "", 200},
		{"/readyz", "", 503},
	} {
		if got := statusCode(t, client, url+tt.path, tt.authorization); got != tt.want {
			t.Errorf("GET %s with %q = %d, want %d", tt.path, tt.authorization, got, tt.want)
		}
	}
}

func TestBusyPortIsTakenOnceFree(t *testing.T) {
	holder, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	urls, log := start(t, ServerOptions{Address: holder.Addr().String()})
	if line := <-log; !strings.Contains(line, "address already in use") || !strings.Contains(line, "--listen") {
		t.Errorf("the log lacks the cause or the fix: %s", line)
	}
	_ = holder.Close()
	if got := statusCode(t, http.DefaultClient, <-urls+"/healthz", ""); got != 200 {
		t.Errorf("GET /healthz = %d", got)
	}
}

func TestBadOptions(t *testing.T) {
	good, _ := secured(t, "sesame")
	for want, spoil := range map[string]func(*ServerOptions){
		"missing port":      func(o *ServerOptions) { o.Address = "9988" },
		"invalid port":      func(o *ServerOptions) { o.Address = ":99999" },
		"both":              func(o *ServerOptions) { o.KeyFile = "" },
		"clear text":        func(o *ServerOptions) { o.CertFile, o.KeyFile = "", "" },
		"PEM":               func(o *ServerOptions) { o.CertFile = o.TokenFile },
		"not hold a token":  func(o *ServerOptions) { o.TokenFile = writeFile(t, []byte("\n")) },
		"one word of ASCII": func(o *ServerOptions) { o.TokenFile = writeFile(t, []byte("\xff\xfes\x00")) },
	} {
		options := good
		spoil(&options)
		if _, err := NewServer(options, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("NewServer(%+v) = %v, want an error with %q", options, err, want)
		}
	}
}

func TestRotationIsFollowedAndDamageIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, reports := writeFile(t, []byte("first")), 0
		token, err := load(func() (tokenDigest, error) { return readToken(path) }, func(error) { reports++ })
		if err != nil {
			t.Fatal(err)
		}
		for _, content := range []string{"second", ""} {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(rereadAfter)
			if token.get() != sha256.Sum256([]byte("second")) {
				t.Errorf("after writing %q the token is not the second one", content)
			}
		}
		if reports != 1 {
			t.Errorf("%d reports of the empty file, want 1", reports)
		}
	})
}
