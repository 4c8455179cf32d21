package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"slowlane/emulation/intercept"
	"slowlane/emulation/tunnel"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// Limits on following the indexes of a sitemap.
const (
	maxSitemaps    = 500
	sitemapsWithin = 2 * time.Minute
)

// A Meter counts the bytes of a sitemap that are held, and may refuse them.
type Meter interface {
	io.Writer
	Release()
}

type unmetered struct{ io.Writer }

func (unmetered) Release() {}

// SitemapIsOn reports whether p's sitemap is on localhost, at one of these ports.
func (p Plan) SitemapIsOn(ports []int) bool {
	hosts, _ := farm.ParseHostMap(p.Hosts) // The plan has passed its check.
	u, err := url.Parse(p.Sitemap)
	if err != nil {
		return false
	}
	at := hosts.Lookup(intercept.PlaceOf(u))
	return tunnel.IsLocal(at.Host) && slices.Contains(ports, int(at.Port))
}

// FetchLocalSitemap moves the pages of p's sitemap into its URLs, if that is on one of these ports of this
// machine. It is for the holder of a tunnel, through which only browsers connect.
func (p *Plan) FetchLocalSitemap(ctx context.Context, ports []int) error {
	if !p.SitemapIsOn(ports) {
		return nil
	}
	pages, err := p.FetchSitemap(ctx, &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		at := intercept.PlaceOf(&url.URL{Host: address})
		if !tunnel.IsLocal(at.Host) || !slices.Contains(ports, int(at.Port)) {
			return nil, fmt.Errorf("%s is no port of the tunnel", address)
		}
		return tunnel.DialLocal(ctx, int(at.Port))
	}}, "", func() Meter { return unmetered{io.Discard} })
	p.URLs, p.Sitemap = append(p.URLs, pages...), ""
	return farm.At(err, "sitemap")
}

// FetchSitemap returns the pages of p's sitemap, and of all that its indexes lead to. It reaches the sitemap's
// origin as p's browsers reach a page's, through base, and with the farm's authorities too.
func (p Plan) FetchSitemap(ctx context.Context, base *http.Transport, farmCA string, meter func() Meter) ([]string, error) {
	if err := CheckPage(p.Sitemap); err != nil {
		return nil, err
	}
	site := p.Site()
	address := site.TakeAuth(p.Sitemap)
	transport, err := intercept.Transport(base, intercept.Config{Sites: []intercept.Site{{Site: site, Page: address}}, FarmCA: farmCA})
	if err != nil {
		return nil, err
	}
	pages, err := fetchAll(ctx, &http.Client{Transport: transport}, address, site.HasCredentials(), meter)
	if own, _ := url.Parse(p.Sitemap); own.User != nil { // Its password is for its pages too, and not for the plan's others.
		for i, page := range pages {
			pages[i] = strings.Replace(site.TakeAuth(page), "://", "://"+own.User.String()+"@", 1)
		}
	}
	return pages, err
}

func fetchAll(ctx context.Context, client *http.Client, address string, credentials bool, meter func() Meter) (pages []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sitemapsWithin)
	defer cancel()
	files, seen, size := []string{address}, map[string]bool{address: true}, 0
	for i := 0; i < len(files); i++ {
		m, err := fetchOne(ctx, client, files[i], meter())
		if err != nil {
			return nil, farm.At(err, "%.200s", files[i])
		}
		for _, page := range m.Pages {
			// Each page gets the credentials, so a sitemap must not choose who learns them.
			size += len(page)
			if credentials && weburl.Site(page) != weburl.Site(address) {
				return nil, farm.Invalid("%.200s lists %.200s, and the plan's headers or password would go to that other host", files[i], page).WithHint("List the pages in urls or urls_file.")
			}
		}
		pages = append(pages, m.Pages...)
		for _, next := range m.Sitemaps {
			if !seen[next] {
				files, seen[next] = append(files, next), true
			}
		}
		if len(pages) > MaxRuns || size > MaxPlanBytes || len(files) > maxSitemaps {
			return nil, farm.Errorf(http.StatusBadRequest, farm.CodeSweepTooLarge, "it leads to more than %d pages, %d MiB of URLs or %d sitemaps", MaxRuns, MaxPlanBytes>>20, maxSitemaps).
				WithHint("Name one of the smaller sitemaps.")
		}
	}
	if len(pages) == 0 {
		return nil, BadSitemap("%.200s lists no pages", address)
	}
	return pages, nil
}

func fetchOne(ctx context.Context, client *http.Client, address string, hold Meter) (Sitemap, error) {
	defer hold.Release()
	unreachable := func(cause string) (Sitemap, error) {
		return Sitemap{}, farm.Errorf(http.StatusUnprocessableEntity, farm.CodeSitemapUnreachable, "%.200s", cause).WithHint("Check the URL, and that the farm can reach it.")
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
	return ReadSitemap(resp.Body, hold)
}
