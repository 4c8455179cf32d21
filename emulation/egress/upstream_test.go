package egress

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const password = "s3cr/t"

func through(url string) Policy {
	p := Policy{Bypass: rules("127.0.0.0/8,near.test")}
	if err := p.Upstream.UnmarshalText([]byte(strings.Replace(url, "PASSWORD", "s3cr%2Ft", 1))); err != nil {
		panic(err)
	}
	return p
}

// httpProxy greets with where it was asked to go, in the same write as its answer.
func httpProxy(c net.Conn) {
	defer c.Close()
	req, err := http.ReadRequest(bufio.NewReader(c))
	if err != nil {
		return
	}
	req.Header.Set("Authorization", req.Header.Get("Proxy-Authorization"))
	if user, given, _ := req.BasicAuth(); user != "me" || given != password || req.Method != http.MethodConnect {
		_, _ = fmt.Fprintf(c, "HTTP/1.1 407 not %s\r\n\r\n", given)
		return
	}
	_, _ = fmt.Fprintf(c, "HTTP/1.1 200 OK\r\n\r\n%s", req.Host)
}

// socksProxy greets likewise.
func socksProxy(c net.Conn) {
	defer c.Close()
	read := func(n int) []byte {
		b := make([]byte, n)
		_, _ = io.ReadFull(c, b)
		return b
	}
	field := func() string { return string(read(int(read(1)[0]))) }
	_, _ = read(1), field()
	_, _ = c.Write([]byte{5, 2})
	if _, user, given := read(1), field(), field(); user != "me" || given != password {
		_, _ = c.Write([]byte{1, 1})
		return
	}
	_, _ = c.Write([]byte{1, 0})
	var host string
	if read(4)[3] == 1 {
		host = net.IP(read(4)).String()
	} else {
		host = field()
	}
	_, _ = fmt.Fprintf(c, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s:%d", host, read(2)[1])
}

func TestTheUpstreamProxyCarriesWhatThePolicyAllows(t *testing.T) {
	names := map[string]string{"shop.test": "192.0.2.1", "near.test": "192.0.2.2", "wiki.test": "10.0.0.1", "mixed.test": "192.0.2.3 10.0.0.1"}
	for url, c := range map[string]struct {
		serve  func(net.Conn)
		byName bool
	}{
		"http://me:PASSWORD@proxy.test:1080": {httpProxy, false}, "HTTP://me:PASSWORD@proxy.test:1080/?dns=proxy": {httpProxy, true},
		"socks5://me:PASSWORD@proxy.test": {socksProxy, false}, "socks5h://me:PASSWORD@proxy.test": {socksProxy, true},
	} {
		w := world{names: names, serve: c.serve}
		var p Policy // as the agent gets it
		if data, _ := json.Marshal(through(url)); json.Unmarshal(data, &p) != nil {
			t.Fatalf("%s is not read back", data)
		}
		asked := func(addr string) string {
			w.dialed = nil
			conn, err := w.gate(p).DialContext(t.Context(), "tcp", addr)
			if err != nil {
				return err.Error()
			}
			defer conn.Close()
			greeting, _ := io.ReadAll(conn)
			return fmt.Sprint(w.dialed, " ", string(greeting))
		}
		want := map[string]string{"shop.test:80": "[proxy.test:1080] 192.0.2.1:80", "mixed.test:80": "[proxy.test:1080] 192.0.2.3:80", "far.test:80": "lookup far.test: "}
		if c.byName {
			want["shop.test:80"], want["far.test:80"] = "[proxy.test:1080] shop.test:80", "[proxy.test:1080] far.test:80"
			for _, unresolved := range []string{"2130706433:80", "0x7f.0x1:80", "intranet:80", "db.internal:80", "metadata.goog:80"} {
				if w.verdict(t, p, unresolved) == "" {
					t.Errorf("%s was asked for %s", url, unresolved)
				}
			}
		}
		for addr, want := range want {
			if got := asked(addr); got != want {
				t.Errorf("%s, for %s: got %q, want %q", url, addr, got, want)
			}
		}
		if w.verdict(t, p, "wiki.test:80") == "" || w.verdict(t, p, "169.254.169.254:80") == "" {
			t.Errorf("%s lifts the policy", url)
		}
		w.serve = nil
		w.verdict(t, p, "near.test:80")
		if !slices.Equal(w.dialed, []string{"192.0.2.2:80"}) {
			t.Errorf("%s: a bypassed host dialled %v", url, w.dialed)
		}
	}
}

func TestUpstreamFailuresNameTheCauseAndNoSecret(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	says := func(text string) func(net.Conn) {
		return func(c net.Conn) {
			defer c.Close()
			_, _ = c.Read(make([]byte, 4096))
			_, _ = io.WriteString(c, text)
		}
	}
	for _, c := range []struct {
		url   string
		serve func(net.Conn)
		want  string
	}{
		{"http://me:wrong-s3cr@proxy.test", httpProxy, "another user and password"},
		{"socks5://me:wrong-s3cr@proxy.test", socksProxy, "another user and password"},
		{"http://me:PASSWORD@proxy.test", says("HTTP/1.1 403 s3cr\r\n\r\n"), "HTTP status 403"},
		{"http://me:PASSWORD@proxy.test", says(strings.Repeat("s3cr", maxProxyReply)), "no HTTP answer"},
		{"socks5://me:PASSWORD@proxy.test", says("s3cr"), "no SOCKS5 answer"},
		{"https://me:PASSWORD@proxy.test", says("not TLS at all"), "no secure connection"},
		{"http://me:PASSWORD@proxy.test", func(net.Conn) { giveUp() }, "in time"},
	} {
		w := world{serve: c.serve}
		_, err := w.gate(through(c.url)).DialContext(ctx, "tcp", "192.0.2.1:80")
		if _, ok := errors.AsType[*UpstreamError](err); !ok || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%s: got %v, want %q", c.url, err, c.want)
		}
	}

	var shown strings.Builder
	p := through("http://me:PASSWORD@proxy.test")
	fmt.Fprintf(&shown, "%v %+v", p, p)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "upstream", p.Upstream)
	for _, bad := range []string{"me:s3cr@proxy.test", "http://me:s3cr/t@proxy.test", "http://me:s3cr%@proxy.test", "ftp://me:s3cr@proxy.test", "http://me:s3cr@proxy.test:99999", "http://"} {
		err := new(Upstream).UnmarshalText([]byte(bad))
		fmt.Fprint(&shown, err)
		if err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
	if strings.Contains(shown.String(), "s3cr") {
		t.Errorf("the password shows: %s", &shown)
	}
}

func FuzzProxyReplies(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\n\r\nhello", false)
	f.Add("HTTP/1.0 200 OK\nContent-Length: 9\n\n", false)
	f.Add("\x05\x00\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00hello", true)
	f.Add("\x05\x00\x05\x05\x00\x01\x00\x00\x00\x00\x00\x00", true)
	f.Fuzz(func(t *testing.T, reply string, socks bool) {
		p := through(map[bool]string{false: "http", true: "socks5"}[socks] + "://proxy.test")
		w := world{serve: func(c net.Conn) {
			go func() { _, _ = io.Copy(io.Discard, c) }()
			_, _ = io.WriteString(c, reply)
			_ = c.Close()
		}}
		conn, err := w.gate(p).DialContext(t.Context(), "tcp", "192.0.2.1:80")
		if err != nil {
			if _, ok := errors.AsType[*UpstreamError](err); !ok {
				t.Fatalf("%q gave %v", reply, err)
			}
			return
		}
		defer conn.Close()
		if rest, _ := io.ReadAll(conn); !strings.HasSuffix(reply, string(rest)) || !socks && !strings.Contains(reply, " 2") {
			t.Fatalf("%q was taken for a tunnel, with %q to read", reply, rest)
		}
	})
}
