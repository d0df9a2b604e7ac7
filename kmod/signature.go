package kmod

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	_ "crypto/sha1" // Old kernels' modules name it.
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
)

// A signed module ends with a PKCS #7 message, struct module_signature (linux/module_signature.h) and a marker.
const (
	signatureMarker  = "~Module signature appended~\n"
	signatureInfo    = 12
	signaturePKCS7   = 2
	maxSignatureSize = 64 << 10
)

// Signature says who signed a module.
type Signature struct {
	// Signer is the common name of the certificate's issuer. It is empty if the signature names only a key.
	Signer string `json:"signer"`
	// Key is the certificate's serial number or key identifier, as modinfo prints it.
	Key  string `json:"key"`
	Hash string `json:"hash"`

	issuer []byte
	serial *big.Int
	keyID  []byte
	digest crypto.Hash
	value  []byte
}

// The parts of RFC 5652 that the kernel reads.
type (
	contentInfo struct {
		Type    asn1.ObjectIdentifier
		Content signedData `asn1:"explicit,tag:0"`
	}
	signedData struct {
		Version      int
		Digests      []pkix.AlgorithmIdentifier `asn1:"set"`
		Content      struct{ Type asn1.ObjectIdentifier }
		Certificates asn1.RawValue `asn1:"optional,tag:0"`
		Revocations  asn1.RawValue `asn1:"optional,tag:1"`
		Signers      []signerInfo  `asn1:"set"`
	}
	signerInfo struct {
		Version    int
		ID         asn1.RawValue
		Digest     pkix.AlgorithmIdentifier
		Attributes asn1.RawValue `asn1:"optional,tag:0"`
		Algorithm  pkix.AlgorithmIdentifier
		Value      []byte
	}
	issuerAndSerial struct {
		Issuer asn1.RawValue
		Serial *big.Int
	}
)

type digestAlgorithm struct {
	name string
	hash crypto.Hash
	oid  asn1.ObjectIdentifier
}

func nistDigest(n int) asn1.ObjectIdentifier {
	return asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 2, n}
}

var digestAlgorithms = []digestAlgorithm{
	{"sha1", crypto.SHA1, asn1.ObjectIdentifier{1, 3, 14, 3, 2, 26}},
	{"sha224", crypto.SHA224, nistDigest(4)},
	{"sha256", crypto.SHA256, nistDigest(1)},
	{"sha384", crypto.SHA384, nistDigest(2)},
	{"sha512", crypto.SHA512, nistDigest(3)},
	{"sha3-256", crypto.SHA3_256, nistDigest(8)},
	{"sha3-384", crypto.SHA3_384, nistDigest(9)},
	{"sha3-512", crypto.SHA3_512, nistDigest(10)},
}

// splitSignature returns a module's signature, or nil, and the part that it covers.
func splitSignature(m image) (*Signature, image, error) {
	const trailerSize = signatureInfo + int64(len(signatureMarker))
	if m.size < trailerSize {
		return nil, m, nil
	}
	trailer, err := m.bytes(uint64(m.size-trailerSize), uint64(trailerSize))
	if err != nil || string(trailer[signatureInfo:]) != signatureMarker {
		return nil, m, err
	}
	size := int64(binary.BigEndian.Uint32(trailer[8:]))
	if size > maxSignatureSize || size > m.size-trailerSize {
		return nil, m, errors.New("bad signature: its length is impossible")
	}
	if trailer[2] != signaturePKCS7 {
		return nil, m, nil // Kernels since 4.3 treat the older formats as no signature.
	}
	message, err := m.bytes(uint64(m.size-trailerSize-size), uint64(size))
	if err != nil {
		return nil, m, err
	}
	m.size -= trailerSize + size
	signature, ok := parseSignature(message)
	if !ok {
		return nil, m, errors.New("bad signature: not a PKCS #7 message")
	}
	return signature, m, nil
}

func parseSignature(message []byte) (*Signature, bool) {
	var info contentInfo
	if _, err := asn1.Unmarshal(message, &info); err != nil || len(info.Content.Signers) == 0 {
		return nil, false
	}
	signer := info.Content.Signers[0]
	s := &Signature{Hash: signer.Digest.Algorithm.String(), value: signer.Value}
	for _, d := range digestAlgorithms {
		if d.oid.Equal(signer.Digest.Algorithm) {
			s.Hash, s.digest = d.name, d.hash
		}
	}
	if signer.ID.Class == asn1.ClassContextSpecific {
		s.keyID, s.Key = signer.ID.Bytes, colonHex(signer.ID.Bytes)
		return s, true
	}
	var id issuerAndSerial
	if _, err := asn1.Unmarshal(signer.ID.FullBytes, &id); err != nil {
		return nil, false
	}
	var issuer pkix.RDNSequence
	if _, err := asn1.Unmarshal(id.Issuer.FullBytes, &issuer); err != nil {
		return nil, false
	}
	var name pkix.Name
	name.FillFromRDNSequence(&issuer)
	if s.Signer = name.CommonName; s.Signer == "" {
		s.Signer = name.String()
	}
	s.issuer, s.serial, s.Key = id.Issuer.FullBytes, id.Serial, colonHex(id.Serial.Bytes())
	return s, true
}

func colonHex(data []byte) string { return strings.ReplaceAll(fmt.Sprintf("% X", data), " ", ":") }

// names reports whether the kernel would pick cert to check the signature.
func (s *Signature) names(cert *x509.Certificate) bool {
	if s.serial == nil {
		return len(s.keyID) > 0 && bytes.Equal(s.keyID, cert.SubjectKeyId)
	}
	return s.serial.Cmp(cert.SerialNumber) == 0 && bytes.Equal(s.issuer, cert.RawIssuer)
}

// signedBy reports whether the file at path is as it was when the key of cert signed it.
func signedBy(path string, cert *x509.Certificate) (bool, error) {
	f, size, err := openRegular(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	content, err := newImage(f, size)
	if err != nil {
		return false, err
	}
	s, covered, err := splitSignature(content)
	if err != nil || s == nil || s.digest == 0 {
		return false, err
	}
	h := s.digest.New()
	if _, err := io.Copy(h, io.NewSectionReader(covered, 0, covered.size)); err != nil {
		return false, err
	}
	switch key := cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, s.digest, h.Sum(nil), s.value) == nil, nil
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, h.Sum(nil), s.value), nil
	}
	return false, nil
}
