package intercept

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/icholy/digest"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/internal/testca"
)

func TestCredentialsGoToThePagesOriginOnlyAndTheRestIsAsTheSiteSentIt(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol string) {
		s := serve(t, protocol, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, "not really gzip")
		})
		r := newRig(t, s.as("shop.example"), trusting(`"headers": {"X-Gate": "open", "Cookie": "a=1"}, "auth": {"username": "ann", "password": "pw"}`))
		const odd = "/a|b/%7e%2F/?q=1;2&%zz"
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.as("shop.example")+odd, nil)
		must(t, err)
		req.URL.Opaque, req.Header = "/a|b/%7e%2F/", http.Header{"Cookie": {"b=2"}, "X-Forwarded-For": {"mine"}}
		resp, err := r.client.Do(req)
		must(t, err)
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		got := s.last()
		if _, password, _ := got.BasicAuth(); password != "pw" || got.Header.Get("X-Gate") != "open" || got.Header.Get("Cookie") != "a=1; b=2" ||
			got.RequestURI != odd || got.Header.Get("X-Forwarded-For") != "mine" || got.Header.Get("Accept-Encoding") != "" {
			t.Errorf("the site got %s with %v", got.RequestURI, got.Header)
		}
		if string(body) != "not really gzip" || len(resp.Header) != 2 || resp.Proto != got.Proto || (resp.ProtoMajor == 2) != (protocol == "h2") {
			t.Errorf("the site's %s came as %s %v %q", got.Proto, resp.Proto, resp.Header, body)
		}
		r.get(s.as("shop.example"), "Authorization", "Bearer own")
		if got := s.last().Header.Get("Authorization"); got != "Bearer own" || s.connections.Load() != 1 {
			t.Errorf("the page's own token came as %q, and the site has had %d connections", got, s.connections.Load())
		}
		r.get(s.as("cdn.example"))
		if got := s.last().Header; got.Get("X-Gate")+got.Get("Authorization") != "" {
			t.Errorf("another host got %v", got)
		}
	})
}

func TestManyRequestsAtOnceShareOneConnectionOverHTTP2(t *testing.T) {
	var arrived, asking sync.WaitGroup
	arrived.Add(40)
	s := serve(t, "h2", func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/together" {
			arrived.Done()
			arrived.Wait()
		}
	})
	r := newRig(t, s.as("shop.example"), trusting(`"headers": {"X-Gate": "open"}`))
	r.get(s.as("shop.example"))
	for range 40 {
		asking.Go(func() { r.get(s.as("shop.example") + "/together") })
	}
	asking.Wait()
	if n := s.connections.Load(); n != 1 {
		t.Errorf("the site had %d connections", n)
	}
}

func TestTheBrowsersConnectionEndsWithTheSites(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol string) {
		s := serve(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/cut" {
				fmt.Fprint(w, "half")
				_ = http.NewResponseController(w).Flush()
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Connection", "close")
		})
		r := newRig(t, s.as("shop.example"), trusting(`"headers": {"X-Gate": "open"}`))
		r.get(s.as("shop.example"))
		for deadline := time.Now().Add(time.Minute); protocol != "h2" && r.link.Traffic().Open > 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the browser's connection stayed open")
			}
		}
		if _, body, err := r.do(http.MethodGet, s.as("shop.example")+"/cut"); err == nil {
			t.Errorf("half an answer passed for the whole: %q", body)
		}
		r.get(s.as("shop.example"))
	})
}

func TestBodiesStreamAndEarlyHintsPass(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol string) {
		read := make(chan struct{})
		s := serve(t, protocol, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</a.css>; rel=preload")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintln(w, "first")
			_ = http.NewResponseController(w).Flush()
			<-read
		})
		defer close(read)
		r := newRig(t, s.as("shop.example"), trusting(`"rules": [{"match": "/*", "replace": [{"find": "first", "with": "held"}]}]`))
		var hinted string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			hinted = h.Get("Link")
			return nil
		}})
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.as("shop.example"), nil)
		resp, err := r.client.Do(req)
		must(t, err)
		defer resp.Body.Close()
		if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "first\n" || hinted == "" {
			t.Errorf("got %q, %v, after the hint %q", line, err, hinted)
		}
	})
}

func TestACertificateIsAcceptedOnlyAsTheCallerSaid(t *testing.T) {
	stranger, between := testca.New(), authority.NewIntermediate()
	issuers := serve(t, "http", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(between.Leaf.Raw) })
	names := []string{"shop.example", "cdn.example"}
	selfSigned := testca.Authority{}.Issue(names...)
	for _, c := range []struct {
		name        string
		certificate tls.Certificate
		site, host  string
		refusal     string
	}{
		{"by its authority", authority.Issue(names...), trusting(`"hosts": {}`), "cdn.example", ""},
		{"by itself", selfSigned, fmt.Sprintf(`{"ca_cert": %q}`, testca.Authority{Certificate: selfSigned}.PEM()), "shop.example", ""},
		{"by nobody", authority.Issue(names...), `{}`, "shop.example", netUnknownAuthority},
		{"by another authority", stranger.Issue(names...), trusting(`"hosts": {}`), "shop.example", netUnknownAuthority},
		{"for another name", authority.Issue("cdn.example"), trusting(`"hosts": {}`), "shop.example", "net::ERR_CERT_COMMON_NAME_INVALID (certificate is valid for cdn.example"},
		{"that has expired", authority.Sign(&x509.Certificate{DNSNames: names, NotAfter: time.Now().Add(-time.Hour)}), trusting(`"hosts": {}`), "shop.example", "net::ERR_CERT_DATE_INVALID"},
		{"of any kind", stranger.Issue("wrong.example"), `{"ignore_cert_errors": true}`, "shop.example", ""},
		{"of any kind, from another host", stranger.Issue(names...), `{"ignore_cert_errors": true}`, "cdn.example", netUnknownAuthority},
		{"of any kind, from a listed host", stranger.Issue(names...), `{"ignore_cert_errors": true, "header_hosts": ["cdn.example"]}`, "cdn.example", ""},
	} {
		for _, more := range []string{``, `"headers": {"X-Gate": "open"}, "rules": [{"match": "/none", "block": true}],`} {
			s := serve(t, "h2", hello, c.certificate)
			r := newRig(t, s.as("shop.example"), strings.Replace("{"+more+c.site[1:], ",}", "}", 1))
			if c.refusal == "" {
				r.get(s.as(c.host))
				continue
			}
			for range 2 { // The second time, what is known of the host is used.
				if got := r.cause(s.as(c.host)); !strings.HasPrefix(got, c.refusal) || len(s.requests()) > 0 {
					t.Errorf("a certificate %s, with %s: %s, and the site got %d requests", c.name, more, got, len(s.requests()))
				}
			}
			if own := r.shown.Load().PeerCertificates[0].Equal(c.certificate.Leaf); own != (more == "") {
				t.Errorf("a certificate %s, with %s: the browser was shown the site's own: %v", c.name, more, own)
			}
		}
	}
	s := serve(t, "h2", hello, between.Sign(&x509.Certificate{DNSNames: names, IssuingCertificateURL: []string{issuers.URL}}))
	newRig(t, s.as("shop.example"), trusting(`"headers": {"X-Gate": "open"}`)).get(s.as("shop.example"))
}

func TestTheBrowsersHandshakeMirrorsTheSites(t *testing.T) {
	s := serve(t, "https", hello)
	s.TLS.MaxVersion = tls.VersionTLS12
	r := newRig(t, s.as("shop.example"), `{"ignore_cert_errors": true}`)
	if resp, _ := r.get(s.as("shop.example")); resp.TLS.Version != tls.VersionTLS12 || resp.ProtoMajor != 1 {
		t.Errorf("got %s over %s", resp.Proto, tls.VersionName(resp.TLS.Version))
	}
}

func TestDigestIsAnswered(t *testing.T) {
	challenge := &digest.Challenge{Realm: "staging", Nonce: "n1", Algorithm: "SHA-256", QOP: []string{"auth"}}
	s := serve(t, "http", func(w http.ResponseWriter, r *http.Request) {
		if got, err := digest.ParseCredentials(r.Header.Get("Authorization")); err == nil {
			want, _ := digest.Digest(challenge, digest.Options{Method: r.Method, URI: r.RequestURI, Count: got.Nc, Cnonce: got.Cnonce, Username: "ann", Password: "pw"})
			if want.Response == got.Response {
				return
			}
		}
		w.Header().Set("WWW-Authenticate", challenge.String())
		w.WriteHeader(http.StatusUnauthorized)
	})
	for password, status := range map[string]int{"pw": http.StatusOK, "wrong": http.StatusUnauthorized} {
		r := newRig(t, s.URL, `{"auth": {"username": "ann", "password": "`+password+`"}}`)
		for _, path := range []string{"/a?b=c", "/again"} {
			if resp, _ := r.get(s.URL + path); resp.StatusCode != status {
				t.Errorf("%s with %s: %s", path, password, resp.Status)
			}
		}
	}
}

func TestCredentialsWithoutAPageWaitForOne(t *testing.T) {
	s := serve(t, "http", hello)
	r := newRig(t, "", `{"headers": {"X-Gate": "open"}}`)
	gate := func(host string) string {
		r.get(s.as(host))
		return s.last().Header.Get("X-Gate")
	}
	before := gate("shop.example")
	r.Bind(s.as("shop.example"))
	r.Bind(s.as("cdn.example"))
	if own, other := gate("shop.example"), gate("cdn.example"); before != "" || own != "open" || other != "" {
		t.Errorf("before a page %q, then its origin got %q, and the next page %q", before, own, other)
	}
}

func TestThePolicyJudgesWhereAHostIsMappedAndNoRuleWidensIt(t *testing.T) {
	s := serve(t, "h2", hello)
	address := s.Listener.Addr().String()
	r := newRig(t, "https://shop.example/", trusting(`"hosts": {"shop.example": "`+address+`", "cdn.example": "127.0.0.1"}, "rules": [{"match": "https://*/mock", "respond": {}}]`))
	r.get("https://shop.example/")
	if s.last().Host != "shop.example" || s.last().TLS.ServerName != "shop.example" {
		t.Errorf("the site was asked for %s", s.last().Host)
	}
	r.client.CloseIdleConnections()
	allow, err := egress.ParseRules("shop.example,cdn.example")
	must(t, err)
	r.link.SetPolicy(egress.Policy{Allow: allow})
	for _, page := range []string{"https://shop.example/", s.as("cdn.example"), "https://other.example/mock"} {
		if _, _, err := r.do(http.MethodGet, page); err == nil || !strings.Contains(err.Error(), "not allowed") {
			t.Errorf("%s gave %v", page, err)
		}
	}
	if err := r.Configure(t.Context(), r.Config()); !farm.HasCode(err, farm.CodeEgressDenied) || !strings.Contains(err.Error(), "shop.example") {
		t.Errorf("a denied mapping gave %v", err)
	}
}
