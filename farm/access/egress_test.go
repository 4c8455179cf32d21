package access

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"slowlane/emulation/egress"
	"slowlane/farm"
)

type fixedDNS map[string]string

func (d fixedDNS) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(d[host])}, nil
}

func TestTheEgressClientJudgesRedirects(t *testing.T) {
	site := httptest.NewServer(http.RedirectHandler("http://wiki.test/", http.StatusFound))
	defer site.Close()
	var dialed []string
	e := Egress{Machine: egress.Machine{
		Resolver: fixedDNS{"shop.test": "192.0.2.1", "wiki.test": "10.0.0.1"},
		Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			dialed = append(dialed, addr)
			return new(net.Dialer).DialContext(ctx, network, site.Listener.Addr().String())
		},
	}}
	resp, err := (&http.Client{Transport: e.Transport()}).Get("http://shop.test/sitemap.xml")
	if err == nil {
		_ = resp.Body.Close()
	}
	if !farm.HasCode(err, farm.CodeEgressDenied) || !strings.Contains(err.Error(), "--allow-net wiki.test") || !slices.Equal(dialed, []string{"192.0.2.1:80"}) {
		t.Errorf("got %v after dialling %v", err, dialed)
	}
}

func TestLocalFilesAreTheAdminsAlone(t *testing.T) {
	e := Egress{LocalFiles: true}
	if !e.For(t.Context(), Caller{}).LocalFiles || e.For(t.Context(), Caller{Owner: "team"}).LocalFiles {
		t.Error("the admin lacks them, or a tenant has them")
	}
}
