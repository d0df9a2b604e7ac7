package admission

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"time"
)

const (
	certificateLifetime = 365 * 24 * time.Hour
	renewBefore         = certificateLifetime / 3
	// clockSkew backdates a certificate.
	clockSkew = time.Hour
	// trustDelay is how long a new certificate is in the CA bundle before it is served.
	trustDelay = time.Hour

	keyringVersionKey = "version"
	keyringVersion    = "1"
)

// keyringSlots are the Secret's keys, the older first. Each holds a certificate and its private key.
var keyringSlots = []string{"0.pem", "1.pem"}

// A keyring is the self-signed certificates that the API server trusts, the older first.
// Each is its own authority, and a successor is trusted well before it is served, so renewal refuses no request.
type keyring []keyPair

type keyPair struct {
	tls.Certificate
	pem []byte
}

// readKeyring drops what is damaged, expired, or for another name.
func readKeyring(data map[string][]byte, dnsName string, now time.Time) (keyring, error) {
	if version := string(data[keyringVersionKey]); version != "" && version != keyringVersion {
		return nil, fmt.Errorf("it has format %q, and this controller reads %s; upgrade the controller, or empty the Secret", version, keyringVersion)
	}
	var ring keyring
	for _, slot := range keyringSlots {
		pair, err := tls.X509KeyPair(data[slot], data[slot])
		if err == nil && now.Before(pair.Leaf.NotAfter) && pair.Leaf.VerifyHostname(dnsName) == nil {
			ring = append(ring, keyPair{pair, data[slot]})
		}
	}
	return ring, nil
}

// renewed adds a certificate if the newest is near its end.
func (ring keyring) renewed(dnsName string, now time.Time) (keyring, error) {
	if len(ring) > 0 && now.Before(ring[len(ring)-1].Leaf.NotAfter.Add(-renewBefore)) {
		return ring, nil
	}
	pair, err := newKeyPair(dnsName, now)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	return append(slices.Clone(ring[max(len(ring)-1, 0):]), pair), nil
}

func (ring keyring) serving(now time.Time) *tls.Certificate {
	for _, pair := range slices.Backward(ring) {
		if now.After(pair.Leaf.NotBefore.Add(clockSkew + trustDelay)) {
			return &pair.Certificate
		}
	}
	return &ring[0].Certificate
}

func (ring keyring) caBundle() []byte {
	var bundle []byte
	for _, pair := range ring {
		bundle = append(bundle, encodeCertificate(pair.Leaf.Raw)...)
	}
	return bundle
}

func (ring keyring) secretData() map[string][]byte {
	data := map[string][]byte{keyringVersionKey: []byte(keyringVersion)}
	for i, pair := range ring {
		data[keyringSlots[i]] = pair.pem
	}
	return data
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func newKeyPair(dnsName string, now time.Time) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: fmt.Sprintf("%s@%d", serviceName, now.Unix())},
		DNSNames:    []string{dnsName},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(certificateLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return keyPair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return keyPair{}, err
	}
	both := append(encodeCertificate(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	pair, err := tls.X509KeyPair(both, both)
	return keyPair{pair, both}, err
}
