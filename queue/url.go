package queue

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"slowlane/farm"
	"slowlane/internal/plaintext"
)

// server is what a Redis URL says.
type server struct {
	options *redis.Options
	// With sentinels, options.Addr is not used: they say where master is.
	sentinels                      []string
	master                         string
	sentinelUser, sentinelPassword string
}

// Addresses lists the TCP addresses that a Redis URL names.
func Addresses(rawURL string) []string {
	switch s, err := parseURL(rawURL); {
	case err != nil || s.options.Network == "unix":
		return nil
	case s.sentinels != nil:
		return s.sentinels
	default:
		return []string{s.options.Addr}
	}
}

// parseURL reads what go-redis does, and beyond that Sentinel and certificates:
//
//	redis[s]+sentinel://[USER:PASSWORD@]HOST[:26379],HOST.../MASTER[/DB]?sentinel_password=...
//	rediss://...?tls_ca=FILE&tls_cert=FILE&tls_key=FILE
func parseURL(raw string) (s server, err error) {
	if err = s.read(raw); err != nil {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err // without the URL, which may hold a password
		}
		// The parsers take the rest of such a password for a port, a path or an option, and quote it.
		if _, rest, _ := strings.Cut(raw, "://"); strings.ContainsAny(rest[:max(0, strings.LastIndex(rest, "@"))], "/?#% ") && !errors.Is(err, fs.ErrNotExist) {
			err = errors.New("it cannot be read; percent-encode any / ? # % or space in its password")
		}
		return s, farm.Invalid("--redis is not a usable Redis URL: %v", err).
			WithHint("Write it as redis://[:PASSWORD@]HOST:6379/0, as rediss:// for TLS, or as redis+sentinel://HOST:26379,HOST:26379/MASTER.")
	}
	o := s.options
	o.ContextTimeoutEnabled = true
	o.DialTimeout, o.DialerRetries = 2*time.Second, 1
	o.MaxRetries = 1
	o.ReadBufferSize, o.WriteBufferSize = 8<<10, 8<<10
	o.DisableIdentity = true
	o.PipelinePoolSize = -1 // Pipelines need no connections of their own.
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return s, nil
}

func (s *server) read(raw string) (err error) {
	if scheme, rest, found := strings.Cut(raw, "+sentinel://"); found {
		if raw, err = s.readSentinels(scheme, rest); err != nil {
			return err
		}
	}
	u, err := url.Parse(raw)
	if err != nil {
		return err
	}
	if u.Fragment != "" {
		return errors.New("it holds a #")
	}
	query := u.Query()
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	ca, cert, key := take("tls_ca"), take("tls_cert"), take("tls_key")
	if s.sentinels != nil {
		s.sentinelUser, s.sentinelPassword = take("sentinel_username"), take("sentinel_password")
	}
	u.RawQuery = query.Encode()
	if s.options, err = redis.ParseURL(u.String()); err != nil {
		return err
	}
	if s.options.TLSConfig == nil {
		if ca+cert+key != "" {
			return errors.New("tls_ca, tls_cert and tls_key need the scheme rediss")
		}
		return nil
	}
	if s.sentinels != nil {
		s.options.TLSConfig.ServerName = "" // each server is checked against its own name
	}
	return loadCertificates(s.options.TLSConfig, ca, cert, key)
}

// readSentinels notes the sentinels and the master's name, and returns the rest as a plain URL.
func (s *server) readSentinels(scheme, rest string) (string, error) {
	rest, query, _ := strings.Cut(rest, "?")
	authority, path, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(authority, "@") + 1
	for host := range strings.SplitSeq(authority[at:], ",") {
		if host == "" {
			return "", errors.New("a sentinel's host is missing")
		}
		if _, _, err := net.SplitHostPort(host); err != nil {
			host += ":26379"
		}
		s.sentinels = append(s.sentinels, host)
	}
	var db string
	if s.master, db, _ = strings.Cut(path, "/"); s.master == "" {
		return "", errors.New("the master's name is missing after the sentinels")
	}
	return fmt.Sprintf("%s://%s%s/%s?%s", scheme, authority[:at], s.sentinels[0], db, query), nil
}

func loadCertificates(c *tls.Config, ca, cert, key string) error {
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return fmt.Errorf("tls_ca: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(plaintext.Decode(pem)) {
			return errors.New("tls_ca holds no PEM certificate")
		}
	}
	if cert+key != "" {
		certPEM, certErr := os.ReadFile(cert)
		keyPEM, keyErr := os.ReadFile(key)
		pair, err := tls.X509KeyPair(plaintext.Decode(certPEM), plaintext.Decode(keyPEM))
		if err = cmp.Or(certErr, keyErr, err); err != nil {
			return fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func (s server) newClient() *redis.Client {
	o := *s.options
	if s.sentinels == nil {
		return redis.NewClient(&o)
	}
	return redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: s.master, SentinelAddrs: s.sentinels, SentinelUsername: s.sentinelUser, SentinelPassword: s.sentinelPassword,
		Username: o.Username, Password: o.Password, DB: o.DB, TLSConfig: o.TLSConfig, PoolSize: o.PoolSize,
		ContextTimeoutEnabled: o.ContextTimeoutEnabled, DialTimeout: o.DialTimeout, DialerRetries: o.DialerRetries, MaxRetries: o.MaxRetries,
		ReadTimeout: o.ReadTimeout, WriteTimeout: o.WriteTimeout,
		ReadBufferSize: o.ReadBufferSize, WriteBufferSize: o.WriteBufferSize, DisableIdentity: o.DisableIdentity, PipelinePoolSize: o.PipelinePoolSize,
	})
}
