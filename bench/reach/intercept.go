package main

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"

	"slowlane/farm"
	"slowlane/internal/testca"
)

// markHeader shows the site which requests were intercepted.
const markHeader = "X-Intercepted"

// secureSites serve the pages over TLS, and let them be cached.
type secureSites struct {
	authority   testca.Authority
	certificate tls.Certificate
	// byVersion has the server of HTTP/1.1 and that of HTTP/2.
	byVersion []*httptest.Server
	// requests counts those that came as bytes, and those that were intercepted.
	requests [2]atomic.Int64
	// protocol is that of the last document.
	protocol atomic.Pointer[string]
}

var protocols = []string{"http/1.1", "h2"}

func serveSecurely(pages http.Handler) *secureSites {
	s := &secureSites{authority: testca.New()}
	s.certificate = s.authority.Issue()
	for _, protocol := range protocols {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.requests[len(r.Header.Values(markHeader))].Add(1)
			if r.Header.Get("Sec-Fetch-Dest") == "document" {
				s.protocol.Store(&r.TLS.NegotiatedProtocol)
			}
			w.Header().Set("Cache-Control", "max-age=600")
			pages.ServeHTTP(w, r)
		}))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.EnableHTTP2, server.TLS = protocol == "h2", &tls.Config{Certificates: []tls.Certificate{s.certificate}}
		server.StartTLS()
		s.byVersion = append(s.byVersion, server)
	}
	return s
}

func (s *secureSites) close() {
	for _, server := range s.byVersion {
		server.Close()
	}
}

// trustingChrome writes a script that starts chrome with the sites' key among those that it accepts. Only so can
// their bytes pass unopened.
func (s *secureSites) trustingChrome(chrome, dir string) (string, error) {
	pin, path := sha256.Sum256(s.certificate.Leaf.RawSubjectPublicKeyInfo), filepath.Join(dir, filepath.Base(chrome))
	const script = "#!/bin/bash\nflag=--ignore-certificate-errors-spki-list=\nexec %q \"${@/#$flag/${flag}%s,}\"\n"
	return path, os.WriteFile(path, fmt.Appendf(nil, script, chrome, base64.StdEncoding.EncodeToString(pin[:])), 0o700)
}

func (b *bench) measureIntercept(ctx context.Context, sites *secureSites) error {
	fmt.Printf("LCP in ms, the median of %d audits:\n\n| Page | Throttle | Protocol | Cache | As bytes | Intercepted | Difference |\n|---|---|---|---|---|---|---|\n", b.runs)
	for _, page := range b.pages {
		for _, n := range []network{slowByCDP, slowByLink, unthrottled} {
			for version, protocol := range protocols {
				for _, cache := range []string{"cold", "warm"} {
					plain := farm.StartAuditRequest{URL: sites.byVersion[version].URL + page.Path, Conditions: n.Conditions, Cache: cache}
					opened := plain
					opened.CACert, opened.Headers = sites.authority.PEM(), map[string]string{markHeader: "yes"}
					opened.Rules = []farm.Rule{{Match: "/never", Block: true}}
					without, with, err := b.compare(ctx, [2]farm.StartAuditRequest{plain, opened}, func(side int, _ farm.Audit) error {
						own, other := sites.requests[side].Swap(0), sites.requests[1-side].Swap(0)
						if used := *sites.protocol.Load(); own == 0 || other > 0 || used != protocol {
							return fmt.Errorf("side %d made %d requests of its kind and %d of the other, over %s", side, own, other, used)
						}
						return nil
					})
					if err != nil {
						return err
					}
					fmt.Printf("| %s | %s | %s | %s | %s |\n", page, n.name, protocol, cache, difference(without, with))
				}
			}
		}
	}
	fmt.Println()
	return nil
}
