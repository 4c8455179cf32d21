package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/sweep"
	"slowlane/internal/weburl"
)

// Limits on following the indexes of a sitemap.
const (
	maxSitemaps    = 500
	sitemapsWithin = 2 * time.Minute
)

// fetchSitemap returns the pages of a sitemap, and of all that its indexes lead to. headers go only to the
// sitemap's own origin.
func fetchSitemap(ctx context.Context, client *http.Client, address string, headers map[string]string) (pages []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sitemapsWithin)
	defer cancel()
	withHeaders := *client
	withHeaders.Transport = ownHeaders{cmp.Or(client.Transport, http.DefaultTransport), weburl.Origin(address), headers}
	files, seen, size := []string{address}, map[string]bool{address: true}, 0
	for i := 0; i < len(files); i++ {
		m, err := fetchOne(ctx, &withHeaders, files[i])
		if err != nil {
			return nil, farm.At(err, "%.200s", files[i])
		}
		for _, page := range m.Pages {
			// Each page gets the headers, so a sitemap must not choose who learns them.
			size += len(page)
			if len(headers) > 0 && weburl.Site(page) != weburl.Site(address) {
				return nil, farm.Invalid("%.200s lists %.200s, and the plan's headers would go to that other host", files[i], page).WithHint("List the pages in urls or urls_file.")
			}
		}
		pages = append(pages, m.Pages...)
		for _, next := range m.Sitemaps {
			if !seen[next] {
				files, seen[next] = append(files, next), true
			}
		}
		if len(pages) > sweep.MaxRuns || size > sweep.MaxPlanBytes || len(files) > maxSitemaps {
			return nil, farm.Errorf(http.StatusBadRequest, farm.CodeSweepTooLarge, "it leads to more than %d pages, %d MiB of URLs or %d sitemaps", sweep.MaxRuns, sweep.MaxPlanBytes>>20, maxSitemaps).
				WithHint("Name one of the smaller sitemaps.")
		}
	}
	if len(pages) == 0 {
		return nil, sweep.BadSitemap("%.200s lists no pages", address)
	}
	return pages, nil
}

func fetchOne(ctx context.Context, client *http.Client, address string) (sweep.Sitemap, error) {
	unreachable := func(cause string) (sweep.Sitemap, error) {
		return sweep.Sitemap{}, farm.Errorf(http.StatusUnprocessableEntity, farm.CodeSitemapUnreachable, "%.200s", cause).WithHint("Check the URL, and that the farm can reach it.")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return unreachable(err.Error())
	}
	req.Header.Set("User-Agent", "Slowlane/"+farm.Version)
	resp, err := client.Do(req)
	if refusal, ok := errors.AsType[*farm.Error](err); ok {
		return sweep.Sitemap{}, refusal
	} else if err != nil {
		return unreachable(cmp.Or(errors.Unwrap(err), err).Error())
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return unreachable(fmt.Sprint("it answered with HTTP status ", resp.StatusCode))
	}
	hold := access.NewHold(ctx)
	defer hold.Release()
	return sweep.ReadSitemap(resp.Body, hold)
}

// ownHeaders adds headers to each request to one origin, and so to no other that it redirects to.
type ownHeaders struct {
	next    http.RoundTripper
	origin  string
	headers map[string]string
}

func (o ownHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	if weburl.Origin(r.URL.String()) == o.origin {
		r = r.Clone(r.Context())
		for name, value := range o.headers {
			r.Header.Set(name, value)
		}
	}
	return o.next.RoundTrip(r)
}
