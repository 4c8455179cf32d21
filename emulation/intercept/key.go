package intercept

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"math/big"
	"net"
	"slices"
	"sync"
	"time"
)

// maxCertificates bounds those that a Key remembers.
const maxCertificates = 1024

// Key makes the certificates that a browser is shown in place of a site's. It never leaves its process.
// Not even its public half may reach a site, as Chrome accepts any chain that holds it.
type Key struct {
	trusted, untrusted *ecdsa.PrivateKey
	public             []byte // of trusted, as a certificate has it
	tickets            [32]byte

	mu   sync.Mutex
	made map[subject][]byte
}

// subject tells apart the certificates that a Key makes.
type subject struct {
	host    string
	trusted bool
}

// NewKey makes a fresh one.
func NewKey() (k *Key, err error) {
	k = &Key{made: map[subject][]byte{}}
	_, _ = rand.Read(k.tickets[:]) // never fails
	if k.trusted, err = ecdsa.GenerateKey(elliptic.P256(), nil); err != nil {
		return nil, err
	}
	if k.untrusted, err = ecdsa.GenerateKey(elliptic.P256(), nil); err != nil {
		return nil, err
	}
	k.public, err = x509.MarshalPKIXPublicKey(&k.trusted.PublicKey)
	return k, err
}

// Pin names the key for Chrome's --ignore-certificate-errors-spki-list. Unlike CDP's switch for certificate
// errors, that leaves the HTTP cache at work.
func (k *Key) Pin() string {
	sum := sha256.Sum256(k.public)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// Trusting returns the TLS settings of a client in this process that connects to host as the browser does.
func (k *Key) Trusting(host string) *tls.Config {
	return &tls.Config{
		ServerName: host, MinVersion: tls.VersionTLS12, NextProtos: []string{protocolHTTP2, protocolHTTP1},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes its place
		VerifyConnection: func(s tls.ConnectionState) error {
			if bytes.Equal(s.PeerCertificates[0].RawSubjectPublicKeyInfo, k.public) {
				return nil
			}
			return verifyChain(host, s.PeerCertificates, nil)
		},
	}
}

// mirror returns the settings with which the browser's handshake ends as the site's did, and costs the link
// as many round trips and about as many bytes. If the site is not to be trusted, the browser is shown a
// certificate that it does not trust either, and decides.
func (k *Key) mirror(host string, site tls.ConnectionState, trusted bool) (*tls.Config, error) {
	certificate, err := k.certificate(subject{host, trusted})
	if err != nil {
		return nil, err
	}
	for _, issuer := range site.PeerCertificates[min(1, len(site.PeerCertificates)):] {
		certificate.Certificate = append(certificate.Certificate, issuer.Raw)
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, MaxVersion: site.Version,
		SessionTicketsDisabled: !trusted, // A browser that resumes looks at no certificate.
	}
	if site.NegotiatedProtocol != "" {
		config.NextProtos = []string{site.NegotiatedProtocol}
	}
	if slices.Contains([]tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384}, site.CurveID) {
		config.CurvePreferences = []tls.CurveID{site.CurveID, tls.CurveP256} // TLS 1.2 wants the certificate's too
	}
	config.SetSessionTicketKeys([][32]byte{k.tickets})
	return config, nil
}

// certificate is the same each time: Chrome, once told to accept a bad one, connects again and expects it.
func (k *Key) certificate(s subject) (_ tls.Certificate, err error) {
	key := k.untrusted
	if s.trusted {
		key = k.trusted
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	made := k.made[s]
	if made == nil {
		template := &x509.Certificate{
			SerialNumber: big.NewInt(time.Now().UnixNano()), Subject: pkix.Name{Organization: []string{"Slowlane"}},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		if address := net.ParseIP(s.host); address != nil {
			template.IPAddresses = []net.IP{address}
		} else {
			template.DNSNames = []string{s.host}
		}
		if made, err = x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key); err != nil {
			return tls.Certificate{}, err
		}
		if len(k.made) == maxCertificates {
			clear(k.made)
		}
		k.made[s] = made
	}
	return tls.Certificate{Certificate: [][]byte{made}, PrivateKey: key}, nil
}
