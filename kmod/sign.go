package kmod

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Signer signs modules as the kernel's sign-file does.
type Signer struct {
	key       crypto.Signer
	cert      *x509.Certificate
	digest    digestAlgorithm
	algorithm pkix.AlgorithmIdentifier
}

// NewSigner signs with an RSA or ECDSA key, which may live in a hardware module. hash is "sha256", "sha384" or "sha512".
func NewSigner(key crypto.Signer, cert *x509.Certificate, hash string) (*Signer, error) {
	size := slices.Index([]string{"sha256", "sha384", "sha512"}, hash)
	if size < 0 {
		return nil, fmt.Errorf("cannot sign with the hash %q; use sha256, sha384 or sha512", hash)
	}
	s := &Signer{key: key, cert: cert}
	s.digest = digestAlgorithms[slices.IndexFunc(digestAlgorithms, func(d digestAlgorithm) bool { return d.name == hash })]
	var matches bool
	switch public := key.Public().(type) {
	case *rsa.PublicKey:
		s.algorithm = pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 1}, Parameters: asn1.NullRawValue}
		matches = public.Equal(cert.PublicKey)
	case *ecdsa.PublicKey:
		s.algorithm = pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2 + size}}
		matches = public.Equal(cert.PublicKey)
	default:
		return nil, errors.New("the kernel checks only RSA and ECDSA signatures; use such a key")
	}
	if !matches {
		return nil, fmt.Errorf("the key does not belong to the certificate of %q; give the pair that was made together", cert.Subject.CommonName)
	}
	return s, nil
}

// Sign returns a module's file with a signature in place of any that it had, compressed as it was.
func (s *Signer) Sign(file []byte) ([]byte, error) {
	content, err := newImage(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	if _, err := parse(content); err != nil {
		return nil, err
	}
	_, unsigned, err := splitSignature(content)
	if err != nil {
		return nil, err
	}
	module, err := unsigned.bytes(0, uint64(unsigned.size))
	if err != nil {
		return nil, err
	}
	message, err := s.message(module)
	if err != nil {
		return nil, err
	}
	info := make([]byte, signatureInfo)
	info[2] = signaturePKCS7
	binary.BigEndian.PutUint32(info[8:], uint32(len(message)))
	return compress(content.compression, slices.Concat(module, message, info, []byte(signatureMarker)))
}

// message is a detached signature with no certificates and no attributes, which the kernel would refuse.
func (s *Signer) message(module []byte) ([]byte, error) {
	h := s.digest.hash.New()
	h.Write(module)
	value, err := s.key.Sign(rand.Reader, h.Sum(nil), s.digest.hash)
	if err != nil {
		return nil, err
	}
	id, err := asn1.Marshal(issuerAndSerial{asn1.RawValue{FullBytes: s.cert.RawIssuer}, s.cert.SerialNumber})
	if err != nil {
		return nil, err
	}
	digest := pkix.AlgorithmIdentifier{Algorithm: s.digest.oid}
	data := signedData{
		Version: 1, Digests: []pkix.AlgorithmIdentifier{digest},
		Signers: []signerInfo{{Version: 1, ID: asn1.RawValue{FullBytes: id}, Digest: digest, Algorithm: s.algorithm, Value: value}},
	}
	data.Content.Type = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	return asn1.Marshal(contentInfo{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 2}, Content: data})
}

func compress(format string, data []byte) ([]byte, error) {
	var out bytes.Buffer
	var w io.WriteCloser
	var err error
	switch format {
	case "":
		return data, nil
	case "gzip":
		w = gzip.NewWriter(&out)
	case "zstd":
		w, err = zstd.NewWriter(&out)
	case "xz": // The kernel's own decoder takes no other checksum.
		w, err = xz.WriterConfig{CheckSum: xz.CRC32, DictCap: 1 << 20}.NewWriter(&out)
	}
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// derBlocks returns the PEM blocks of a file whose type ends in kind, or the whole file if it is not PEM.
func derBlocks(path, kind string) ([][]byte, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	rest := []byte(decodeText(text))
	if !bytes.Contains(rest, []byte("-----BEGIN ")) {
		return [][]byte{[]byte(text)}, nil
	}
	var blocks [][]byte
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if !strings.HasSuffix(block.Type, kind) {
			continue
		}
		if strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["DEK-Info"] != "" {
			return nil, fmt.Errorf(`%s is encrypted; decrypt it with "openssl pkey"`, path)
		}
		blocks = append(blocks, block.Bytes)
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("%s holds no %s; give a file that does, as PEM or DER", path, strings.ToLower(kind))
	}
	return blocks, nil
}

// ReadCertificates reads one or more certificates, as PEM or DER.
func ReadCertificates(path string) ([]*x509.Certificate, error) {
	blocks, err := derBlocks(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	certs, err := x509.ParseCertificates(slices.Concat(blocks...))
	if err != nil || len(certs) == 0 {
		return nil, fmt.Errorf("%s is not an X.509 certificate; give one as PEM or DER", path)
	}
	return certs, nil
}

// ReadKey reads a private key that is not encrypted, as PEM or DER.
func ReadKey(path string) (crypto.Signer, error) {
	blocks, err := derBlocks(path, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	if key, err := x509.ParsePKCS8PrivateKey(blocks[0]); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	if key, err := x509.ParsePKCS1PrivateKey(blocks[0]); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(blocks[0]); err == nil {
		return key, nil
	}
	return nil, fmt.Errorf("%s is not an RSA or ECDSA private key; give one as PEM or DER", path)
}
