package kmod

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

func newTestSigner(t testing.TB, kind, hash string) *Signer {
	t.Helper()
	var key crypto.Signer = must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	if kind == "rsa" {
		key = must(rsa.GenerateKey(rand.Reader, 2048))
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(0x01fe), Subject: pkix.Name{CommonName: kind + " " + hash}}
	return must(NewSigner(key, must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))), hash))
}

func certificatePEM(s *Signer) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.cert.Raw}))
}

func TestOpenSSLAcceptsTheSignature(t *testing.T) {
	module := sampleModule().Bytes()
	for _, kind := range [][2]string{{"rsa", "sha256"}, {"rsa", "sha512"}, {"ecdsa", "sha384"}} {
		signer, dir := newTestSigner(t, kind[0], kind[1]), t.TempDir()
		signed := must(signer.Sign(module))
		if s := must(Parse(signed)).Signature; s == nil || s.Signer != kind[0]+" "+kind[1] || s.Key != "01:FE" || s.Hash != kind[1] {
			t.Errorf("%v: the signature reads as %+v", kind, s)
		}
		synth.WriteFile(t, filepath.Join(dir, "module"), module)
		synth.WriteFile(t, filepath.Join(dir, "message"), signed[len(module):len(signed)-signatureInfo-len(signatureMarker)])
		synth.WriteFile(t, filepath.Join(dir, "cert"), certificatePEM(signer))
		verify := exec.Command("openssl", strings.Fields("cms -verify -binary -inform DER -in message -content module -certfile cert -noverify -out /dev/null")...)
		verify.Dir = dir
		if out, err := verify.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", kind, err, out)
		}
	}
}

func TestSigningAgainReplacesTheSignatureAndKeepsTheCompression(t *testing.T) {
	first, second := newTestSigner(t, "ecdsa", "sha256"), newTestSigner(t, "rsa", "sha256")
	for _, format := range []string{"", "xz", "zstd", "gzip"} {
		module := must(compress(format, sampleModule().Bytes()))
		twice := must(second.Sign(must(first.Sign(module))))
		if !bytes.Equal(twice, must(second.Sign(module))) || must(Parse(twice)).Compression != format {
			t.Errorf("compressed with %q, two signings differ from one", format)
		}
	}
}

func TestKeyFiles(t *testing.T) {
	signer, path := newTestSigner(t, "ecdsa", "sha256"), filepath.Join(t.TempDir(), "key")
	der := must(x509.MarshalPKCS8PrivateKey(signer.key))
	both := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})) + certificatePEM(signer)
	for _, text := range []string{both, "\ufeff" + strings.ReplaceAll(both, "\n", "\r\n"), "Bag Attributes\n" + both} {
		synth.WriteFile(t, path, text)
		if _, err := NewSigner(must(ReadKey(path)), must(ReadCertificates(path))[0], "sha256"); err != nil {
			t.Errorf("%.20q: %v", text, err)
		}
	}
	synth.WriteFile(t, path, der)
	if _, err := NewSigner(must(ReadKey(path)), newTestSigner(t, "ecdsa", "sha256").cert, "sha256"); err == nil || !strings.Contains(err.Error(), "does not belong") {
		t.Errorf("another key's certificate gives %v", err)
	}
	for text, want := range map[string]string{
		strings.ReplaceAll(both, "PRIVATE", "ENCRYPTED PRIVATE"): "encrypted", certificatePEM(signer): "no private key", "": "not an RSA or ECDSA",
	} {
		synth.WriteFile(t, path, text)
		if _, err := ReadKey(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gives %v; want %q", text, err, want)
		}
	}
}
