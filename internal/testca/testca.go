// Package testca is a private certificate authority for tests and benchmarks.
package testca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Authority signs certificates.
type Authority struct{ tls.Certificate }

// New makes a root.
func New() Authority { return Authority{}.NewIntermediate() }

// NewIntermediate makes an authority that a has signed.
func (a Authority) NewIntermediate() Authority {
	return Authority{a.Sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})}
}

// PEM is the authority's certificate.
func (a Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Leaf.Raw}))
}

// Issue makes a server's certificate for names and 127.0.0.1. That of the zero Authority is self-signed.
func (a Authority) Issue(names ...string) tls.Certificate {
	return a.Sign(&x509.Certificate{DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
}

// Sign completes a template. It panics at one that cannot be signed.
func (a Authority) Sign(template *x509.Certificate) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), nil))
	template.Subject, template.NotBefore = pkix.Name{CommonName: rand.Text()}, time.Now().Add(-48*time.Hour)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(48 * time.Hour)
	}
	parent, parentKey := a.Leaf, a.PrivateKey
	if parent == nil {
		parent, parentKey = template, key
	}
	made := must(x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey))
	return tls.Certificate{Certificate: [][]byte{made}, PrivateKey: key, Leaf: must(x509.ParseCertificate(made))}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
