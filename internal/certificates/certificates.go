// Package certificates reads the certificates that a configuration holds as text.
package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// Parse reads one or more certificates from PEM text.
func Parse(text string) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	// A pasted certificate often keeps some indentation, which PEM does not allow.
	var unindented []byte
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		unindented = append(unindented, strings.TrimSpace(line)+"\n"...)
	}
	for block, rest := pem.Decode(unindented); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("it holds a %.40s; give only the certificate", block.Type)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("the certificate is damaged (%w); paste it again", err)
		}
		certificates = append(certificates, certificate)
	}
	// The decoder passes over a block that it cannot read.
	if len(certificates) == 0 || len(certificates) != strings.Count(text, "-----BEGIN") {
		return nil, errors.New(`it is not a whole PEM certificate; paste what "openssl x509 -in FILE" prints, after a "|" that keeps its lines apart`)
	}
	return certificates, nil
}

// ParseAll reads the entries of modules.trustedCertificates.
func ParseAll(texts []string) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for i, text := range texts {
		found, err := Parse(text)
		if err != nil {
			return nil, fmt.Errorf("modules.trustedCertificates[%d]: %w", i, err)
		}
		all = append(all, found...)
	}
	return all, nil
}
