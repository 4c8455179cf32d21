package sweep

import (
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/internal/testca"
)

func fetchSitemap(t *testing.T, p Plan) ([]string, error) {
	return p.FetchSitemap(t.Context(), &http.Transport{DialContext: new(net.Dialer).DialContext}, "", func() Meter { return unmetered{io.Discard} })
}

func TestASitemapIndexIsFollowedAndItsHeadersStayAtItsOrigin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "http://127.0.0.1/text?token=", r.Header.Get("X-Token"))
	}))
	defer other.Close()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/index.xml":
			fmt.Fprintf(w, "<sitemapindex><sitemap><loc>http://%s/a.xml.gz</loc></sitemap><sitemap><loc>http://%[1]s/index.xml</loc></sitemap><sitemap><loc>http://%[1]s/moved</loc></sitemap></sitemapindex>", r.Host)
		case "/a.xml.gz":
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, urlset("http://127.0.0.1/a?x=1&token="+r.Header.Get("X-Token")))
			_ = packed.Close()
		case "/moved":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case "/foreign.xml":
			fmt.Fprint(w, urlset("https://elsewhere.example/"))
		case "/bad.xml":
			fmt.Fprint(w, urlset("http://127.0.0.1/", "file:///etc/passwd"))
		case "/page":
			fmt.Fprint(w, "<!doctype html><html></html>")
		default:
			http.NotFound(w, r)
		}
	}))
	defer site.Close()
	headers := map[string]string{"X-Token": "secret"}
	pages, err := fetchSitemap(t, Plan{Sitemap: site.URL + "/index.xml", Headers: headers})
	if want := []string{"http://127.0.0.1/a?x=1&token=secret", "http://127.0.0.1/text?token="}; err != nil || !slices.Equal(pages, want) {
		t.Errorf("got %q, %v; want %q", pages, err, want)
	}
	for path, want := range map[string]string{"/foreign.xml": "that other host", "/bad.xml": "line 3: ", "/page": "<html>", "/none": "404"} {
		if _, err := fetchSitemap(t, Plan{Sitemap: site.URL + path, Headers: headers}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestASitemapIsReachedAsItsPagesAre(t *testing.T) {
	authority := testca.New()
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "p@ss" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, urlset("https://shop.example/a"))
	}))
	site.TLS, site.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{authority.Issue("shop.example")}}, log.New(io.Discard, "", 0)
	site.StartTLS()
	defer site.Close()
	const address = "https://shop.example/sitemap.xml"
	auth := &farm.Auth{Username: "ann", Password: "p@ss"}
	for _, c := range []struct {
		sitemap string
		options farm.SiteOptions
		want    string
	}{
		{address, farm.SiteOptions{Auth: auth}, "unknown authority"},
		{address, farm.SiteOptions{CACert: authority.PEM()}, "401"},
		{address, farm.SiteOptions{Auth: auth, CACert: authority.PEM()}, "[https://shop.example/a]"},
		{"https://ann:p%40ss@shop.example/sitemap.xml", farm.SiteOptions{IgnoreCertErrors: true}, "[https://ann:p%40ss@shop.example/a]"},
	} {
		c.options.Hosts = map[string]string{"shop.example": site.Listener.Addr().String()}
		if got := fmt.Sprint(fetchSitemap(t, Plan{Sitemap: c.sitemap, SiteOptions: c.options})); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
