package sweep

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/internal/plaintext"
)

// Limits of sitemaps.
const (
	// maxSitemapBytes is the protocol's limit on one file, unpacked.
	maxSitemapBytes = 50 << 20
	maxSitemaps     = 500
	sitemapsWithin  = 2 * time.Minute
)

// Sitemap is one file's content: pages, or for an index further sitemaps.
type Sitemap struct{ Pages, Sitemaps []string }

// ParseSitemap reads a sitemap or a sitemap index in XML, an RSS or Atom feed, or a sitemap of plain text.
// Each may be gzipped.
func ParseSitemap(r io.Reader) (Sitemap, error) { return parseSitemap(r, new(farm.Hold)) }

func parseSitemap(r io.Reader, hold *farm.Hold) (m Sitemap, err error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if r, err = gzip.NewReader(buffered); err != nil {
			return m, badSitemap("its gzip is damaged: %v", err)
		}
	}
	data, err := io.ReadAll(io.TeeReader(io.LimitReader(r, maxSitemapBytes+1), hold))
	if farm.HasCode(err, "too_many_calls") {
		return m, err
	} else if err != nil {
		return m, badSitemap("it was cut off: %v", err)
	} else if len(data) > maxSitemapBytes {
		return m, badSitemap("it is over %d MiB", maxSitemapBytes>>20)
	}
	if data = plaintext.Decode(data); bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
		return readXMLSitemap(data)
	}
	list, err := readURLList(string(data), false)
	if err == nil && len(list.titles) > 0 {
		return m, onLine(badSitemap("%.80q is not a URL", list.titles[0].text), list.titles[0].line)
	}
	return Sitemap{Pages: list.urls}, err
}

func badSitemap(format string, args ...any) error {
	return farm.Errorf(http.StatusBadRequest, "invalid_sitemap", format, args...).WithHint("Name a sitemap or a sitemap index as sitemaps.org defines them, or an RSS or Atom feed.")
}

// fetchSitemap returns the pages of a sitemap, and of all that its indexes lead to. headers go only to the
// sitemap's own origin.
func fetchSitemap(ctx context.Context, client *http.Client, address string, headers map[string]string) (pages []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sitemapsWithin)
	defer cancel()
	withHeaders := *client
	withHeaders.Transport = ownHeaders{cmp.Or(client.Transport, http.DefaultTransport), origin(address), headers}
	files, seen, size := []string{address}, map[string]bool{address: true}, 0
	for i := 0; i < len(files); i++ {
		m, err := fetchOne(ctx, &withHeaders, files[i])
		if err != nil {
			return nil, at(err, "%.200s", files[i])
		}
		for _, page := range m.Pages {
			// Each page gets the headers, so a sitemap must not choose who learns them.
			if size += len(page); len(headers) > 0 && hostOf(page) != hostOf(address) {
				return nil, farm.Invalid("%.200s lists %.200s, and the plan's headers would go to that other host", files[i], page).WithHint("List the pages in urls or urls_file.")
			}
		}
		pages = append(pages, m.Pages...)
		for _, next := range m.Sitemaps {
			if !seen[next] {
				files, seen[next] = append(files, next), true
			}
		}
		if len(pages) > MaxRuns || size > MaxPlanBytes || len(files) > maxSitemaps {
			return nil, farm.Errorf(http.StatusBadRequest, "sweep_too_large", "it leads to more than %d pages, %d MiB of URLs or %d sitemaps", MaxRuns, MaxPlanBytes>>20, maxSitemaps).
				WithHint("Name one of the smaller sitemaps.")
		}
	}
	if len(pages) == 0 {
		return nil, badSitemap("%.200s lists no pages", address)
	}
	return pages, nil
}

func fetchOne(ctx context.Context, client *http.Client, address string) (Sitemap, error) {
	unreachable := func(cause string) (Sitemap, error) {
		return Sitemap{}, farm.Errorf(http.StatusUnprocessableEntity, "sitemap_unreachable", "%.200s", cause).WithHint("Check the URL, and that the farm can reach it.")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return unreachable(err.Error())
	}
	req.Header.Set("User-Agent", "Slowlane/"+farm.Version)
	resp, err := client.Do(req)
	if refusal, ok := errors.AsType[*farm.Error](err); ok {
		return Sitemap{}, refusal
	} else if err != nil {
		return unreachable(cmp.Or(errors.Unwrap(err), err).Error())
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return unreachable(fmt.Sprint("it answered with HTTP status ", resp.StatusCode))
	}
	hold := farm.NewHold(ctx)
	defer hold.Release()
	return parseSitemap(resp.Body, hold)
}

// ownHeaders adds headers to each request to one origin, and so to no other that it redirects to.
type ownHeaders struct {
	next    http.RoundTripper
	origin  string
	headers map[string]string
}

func (o ownHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	if origin(r.URL.String()) == o.origin {
		r = r.Clone(r.Context())
		for name, value := range o.headers {
			r.Header.Set(name, value)
		}
	}
	return o.next.RoundTrip(r)
}

// origin is the scheme, host and port of a checked URL, in one spelling.
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return strings.TrimPrefix(strings.ToLower(u.Hostname()), "www.")
}
