package node

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/internal/plaintext"
)

// certificateAge is how long a certificate is served before its files are read again.
const certificateAge = time.Second

// TLS is the flags of the API's certificate, and of whom its clients trust.
type TLS struct {
	cert, key, ca string
	// trust returns the transport that trusts ca, which is read once. ClientFlags sets it.
	trust func() (http.RoundTripper, error)
}

func (s *TLS) serverFlags(f *pflag.FlagSet) {
	f.StringVar(&s.cert, "tls-cert", "", "serve HTTPS with this PEM certificate chain; it is read again when it changes")
	f.StringVar(&s.key, "tls-key", "", "the PEM key of --tls-cert")
}

// ClientFlags defines what Client needs.
func (s *TLS) ClientFlags(f *pflag.FlagSet) {
	f.StringVar(&s.ca, "tls-ca", "", "PEM certificates to trust for the farm's address, beside the system's")
	s.trust = sync.OnceValues(s.readCA)
}

// secure returns listener with TLS if that was asked for, and the scheme that it then speaks.
// It offers HTTP/1.1 alone, which WebSockets need.
func (s *TLS) secure(listener net.Listener, log *slog.Logger) (_ net.Listener, scheme string, err error) {
	if s.cert == "" && s.key == "" {
		return listener, "http", nil
	}
	if s.cert == "" || s.key == "" {
		return nil, "", farm.Invalid("--tls-cert and --tls-key go together").WithHint("Give both, or neither for plain HTTP.")
	}
	c := &certificate{certPath: s.cert, keyPath: s.key, log: log}
	if err := c.load(); err != nil {
		return nil, "", farm.Invalid("--tls-cert and --tls-key cannot be used: %v", err).WithHint("Name a PEM certificate chain, and its key without a passphrase.")
	}
	return tls.NewListener(listener, &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}), "https", nil
}

// certificate is a key pair that follows its files.
type certificate struct {
	certPath, keyPath string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
	problem string
}

// readPEM reads a file that an editor may have begun with a byte order mark.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return plaintext.Decode(data), err
}

func (c *certificate) load() error {
	c.readAt = time.Now()
	cert, certErr := readPEM(c.certPath)
	key, keyErr := readPEM(c.keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil {
		c.current = &pair
	}
	return err
}

// get keeps the last good pair while the files are half replaced or broken.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > certificateAge {
		if err := c.load(); err == nil {
			c.problem = ""
		} else if c.problem != err.Error() {
			c.problem = err.Error()
			c.log.Warn("the new TLS certificate cannot be used, so the old one stays", "error", err)
		}
	}
	return c.current, nil
}

func (s *TLS) readCA() (http.RoundTripper, error) {
	if s.ca == "" {
		return http.DefaultTransport, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	data, err := readPEM(s.ca)
	if err == nil && !roots.AppendCertsFromPEM(data) {
		err = errors.New("it holds no PEM certificate")
	}
	if err != nil {
		return nil, farm.Invalid("--tls-ca cannot be used: %v", err).WithHint("Name the PEM certificate of the authority that signed the farm's.")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport, nil
}

// Client is client.New that trusts --tls-ca.
func (s *TLS) Client(url, token string) (*client.Client, error) {
	transport, err := s.trust()
	if err != nil {
		return nil, err
	}
	return client.NewWithTransport(url, token, transport)
}
