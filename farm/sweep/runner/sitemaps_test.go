package runner

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func urlset(pages ...string) string {
	return "<urlset>\n<url><loc>" + strings.Join(pages, "</loc></url>\n<url><loc>") + "</loc></url></urlset>"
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
			fmt.Fprint(packed, urlset("http://127.0.0.1/a?x=1&amp;token="+r.Header.Get("X-Token")))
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
	pages, err := fetchSitemap(t.Context(), site.Client(), site.URL+"/index.xml", headers)
	if want := []string{"http://127.0.0.1/a?x=1&token=secret", "http://127.0.0.1/text?token="}; err != nil || !slices.Equal(pages, want) {
		t.Errorf("got %q, %v; want %q", pages, err, want)
	}
	for path, want := range map[string]string{"/foreign.xml": "that other host", "/bad.xml": "line 3: ", "/page": "<html>", "/none": "404"} {
		if _, err := fetchSitemap(t.Context(), site.Client(), site.URL+path, headers); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}
