package egress

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/proxy"
)

// maxProxyReply bounds the head of an HTTP proxy's answer.
const maxProxyReply = 64 << 10

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// Upstream is a proxy that connections leave through. The zero value is none.
// Only MarshalText gives its credentials.
type Upstream struct{ url *url.URL }

// UnmarshalText reads a URL. Its errors repeat no part of it.
func (u *Upstream) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(strings.TrimSpace(string(text)))
	switch {
	case err != nil:
		return errors.New("it is not a URL; percent-encode special characters in the user and the password")
	case defaultPorts[parsed.Scheme] == "":
		return errors.New("it must start with http://, https://, socks5:// or socks5h://")
	case parsed.Hostname() == "":
		return errors.New("it has no host")
	case strings.Trim(parsed.Path, "/") != "" || parsed.Fragment != "" || parsed.RawQuery != "" && parsed.RawQuery != "dns=proxy":
		return errors.New("nothing but ?dns=proxy may follow the port; percent-encode special characters in the password")
	}
	if port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "1"), 10, 16); err != nil || port == 0 {
		return errors.New("its port is not from 1 to 65535")
	}
	u.url = parsed
	return nil
}

// MarshalText gives the whole URL, for the lease agent.
func (u Upstream) MarshalText() ([]byte, error) {
	if !u.Set() {
		return nil, nil
	}
	return []byte(u.url.String()), nil
}

// Set reports whether there is a proxy.
func (u Upstream) Set() bool { return u.url != nil }

// Addr is the proxy's host and port.
func (u Upstream) Addr() string {
	return net.JoinHostPort(u.url.Hostname(), cmp.Or(u.url.Port(), defaultPorts[u.url.Scheme]))
}

func (u Upstream) String() string {
	if !u.Set() {
		return ""
	}
	return u.url.Scheme + "://" + u.Addr()
}

// LogValue keeps slog from using MarshalText.
func (u Upstream) LogValue() slog.Value { return slog.StringValue(u.String()) }

// resolves reports whether the proxy is given names rather than addresses.
func (u Upstream) resolves() bool { return u.url.Scheme == "socks5h" || u.url.RawQuery != "" }

// UpstreamError is a connection that the upstream proxy did not make. It holds
// no credentials, no address of the proxy and no text from it.
type UpstreamError struct{ Problem string }

func (e *UpstreamError) Error() string { return "the proxy at --upstream-proxy " + e.Problem }

type dialFunc func(ctx context.Context, network, addr string) (net.Conn, error)

func (u Upstream) connect(ctx context.Context, dial dialFunc, to string) (net.Conn, error) {
	raw, err := dial(ctx, "tcp", u.Addr())
	if err != nil {
		problem := "cannot be reached"
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			problem += ": " + errno.Error()
		}
		return nil, &UpstreamError{problem}
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })
	conn := raw
	if u.url.Scheme == "https" {
		secure := tls.Client(raw, &tls.Config{ServerName: u.url.Hostname(), MinVersion: tls.VersionTLS12})
		conn = secure
		if secure.HandshakeContext(ctx) != nil {
			err = &UpstreamError{"has no secure connection that this machine trusts"}
		}
	}
	if strings.HasPrefix(u.url.Scheme, "socks5") {
		err = u.askSOCKS(conn, to)
	} else if err == nil {
		err = u.askHTTP(conn, to)
	}
	if !stop() {
		err = &UpstreamError{"did not answer in time"}
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

var errCredentials = &UpstreamError{"wants another user and password"}

func (u Upstream) askHTTP(conn net.Conn, to string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to}, Host: to, Header: http.Header{"User-Agent": {"Slowlane"}}}
	if user := u.url.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if req.Write(conn) != nil {
		return &UpstreamError{"closed the connection"}
	}
	// Byte by byte, as what follows the head is the server's.
	var head []byte
	for b := make([]byte, 1); !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")); head = append(head, b[0]) {
		if _, err := io.ReadFull(conn, b); err != nil || len(head) == maxProxyReply {
			return &UpstreamError{"gave no HTTP answer"}
		}
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), req)
	if err != nil {
		return &UpstreamError{"gave no HTTP answer"}
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return errCredentials
	case resp.StatusCode/100 != 2:
		return &UpstreamError{fmt.Sprint("answered with HTTP status ", resp.StatusCode)}
	}
	return nil
}

// dialed is a dialer whose connection is made already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func (u Upstream) askSOCKS(conn net.Conn, to string) error {
	var auth *proxy.Auth
	if user := u.url.User; user != nil {
		auth = &proxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	dialer, err := proxy.SOCKS5("tcp", u.Addr(), auth, dialed{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", to)
	}
	if err == nil {
		return nil
	}
	// The library's errors have no types, and name the proxy's address.
	if _, reply, ok := strings.Cut(err.Error(), "unknown error "); ok {
		return &UpstreamError{"answered: " + reply}
	}
	if strings.Contains(err.Error(), "authentication") {
		return errCredentials
	}
	return &UpstreamError{"gave no SOCKS5 answer"}
}
