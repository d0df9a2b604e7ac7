package kmod

import (
	"crypto/x509"
	"fmt"
	"slices"
)

// CheckSigner checks that the module at path is as it was when the key of one of the certificates signed it.
// As in the kernel, a certificate's dates do not count. The error is a [*Problem].
func CheckSigner(path string, trusted []*x509.Certificate) error {
	m, err := Open(path)
	if err != nil {
		return AsProblem(err)
	}
	return m.checkSigner(trusted)
}

func (m *Module) checkSigner(trusted []*x509.Certificate) error {
	fault := "is not signed"
	if m.Signature != nil {
		fault = fmt.Sprintf("is signed by %q (key %s), which is not among the trusted certificates", m.Signature.Signer, m.Signature.Key)
		for _, certificate := range slices.DeleteFunc(slices.Clone(trusted), func(c *x509.Certificate) bool { return !m.Signature.names(c) }) {
			intact, err := signedBy(m.Path, certificate)
			if err != nil {
				return damaged(m.Path, err)
			}
			if intact {
				return nil
			}
			fault = "has changed since it was signed"
		}
	}
	return &Problem{
		Reason: SignatureRejected, Module: m.Name, Message: m.Name + " " + fault,
		Fix: `sign the modules ("lustre-agent kmod sign") with a trusted key, after any stripping`,
	}
}

// checkSigners checks the optional modules too, since they would be loaded.
func (r *resolver) checkSigners(set Set) error {
	for _, step := range set {
		if len(r.signers) == 0 || !r.trees[0].Has(step.Name) || r.vouched[step.Name] {
			continue
		}
		if err := step.checkSigner(r.signers); err != nil {
			return err
		}
		put(&r.vouched, step.Name, true)
	}
	return nil
}
