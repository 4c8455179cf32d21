package intercept

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"slowlane/farm"
)

// Limits of a trust.
const (
	maxRemembered  = 4096
	maxIssuerBytes = 64 << 10
	issuerWithin   = 10 * time.Second
)

// trust judges the certificates of sites.
type trust struct {
	// private has the authorities that Chrome does not know. It is nil if there are none.
	private *x509.CertPool

	mu      sync.Mutex
	foreign map[origin]bool              // those whose certificate no private authority has signed
	issuers map[string]*x509.Certificate // by the URL that they were fetched from
}

func newTrust(authorities []string) (*trust, error) {
	t := &trust{}
	for _, text := range authorities {
		certificates, err := farm.ParseAuthorities(text)
		if err != nil {
			return nil, err
		}
		for _, c := range certificates {
			if t.private == nil {
				t.private = x509.NewCertPool()
			}
			t.private.AddCert(c)
		}
	}
	return t, nil
}

// mayVouchFor reports whether o's certificate may be a private authority's. Only a handshake can tell.
func (t *trust) mayVouchFor(o origin) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.private != nil && !t.foreign[o]
}

func (t *trust) noteForeign(o origin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.foreign = remember(t.foreign, o, true)
}

// remember adds to a map, which starts anew when it is full.
func remember[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil || len(m) >= maxRemembered {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// verifyChain checks a site's certificates against roots, or for nil against the system's.
func verifyChain(host string, chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, c := range chain[1:] {
		intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: intermediates})
	return err
}

func isUnknownAuthority(err error) bool {
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	return unknown
}

// verify accepts what a private authority or the system vouches for. Like a browser, it fetches an
// intermediate certificate that the site has left out.
func (t *trust) verify(ctx context.Context, host string, chain []*x509.Certificate, dial dialFunc) error {
	either := func(chain []*x509.Certificate) error {
		if t.private != nil {
			if err := verifyChain(host, chain, t.private); !isUnknownAuthority(err) {
				return err
			}
		}
		return verifyChain(host, chain, nil)
	}
	err := either(chain)
	if from := chain[0].IssuingCertificateURL; isUnknownAuthority(err) && len(from) > 0 && strings.HasPrefix(from[0], "http://") {
		if issuer := t.issuer(ctx, from[0], dial); issuer != nil {
			return either(append(slices.Clone(chain), issuer))
		}
	}
	return err
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// issuer is the certificate at an address, or nil.
func (t *trust) issuer(ctx context.Context, address string, dial dialFunc) *x509.Certificate {
	t.mu.Lock()
	issuer := t.issuers[address]
	t.mu.Unlock()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if issuer != nil || err != nil {
		return issuer
	}
	client := http.Client{Timeout: issuerWithin, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxIssuerBytes)) // half a certificate does not parse
	if issuer, err = x509.ParseCertificate(data); err != nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.issuers = remember(t.issuers, address, issuer)
	return issuer
}

// certificateError is a site's certificate that is refused.
type certificateError struct{ error }

func (e certificateError) Unwrap() error { return e.error }

// netError is what Chrome would have called it.
func (e certificateError) netError() string {
	name := "net::ERR_CERT_INVALID"
	invalid, _ := errors.AsType[x509.CertificateInvalidError](e.error)
	if _, wrongName := errors.AsType[x509.HostnameError](e.error); wrongName {
		name = "net::ERR_CERT_COMMON_NAME_INVALID"
	} else if isUnknownAuthority(e.error) {
		return netUnknownAuthority
	} else if invalid.Reason == x509.Expired {
		name = "net::ERR_CERT_DATE_INVALID"
	}
	return withCause(name, strings.TrimPrefix(e.Error(), "x509: "))
}
