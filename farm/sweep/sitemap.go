package sweep

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"

	"slowlane/farm"
	"slowlane/internal/plaintext"
)

// Limits of sitemaps.
const (
	// maxSitemapBytes is the protocol's limit on one file, unpacked.
	maxSitemapBytes = 50 << 20
)

// Sitemap is one file's content: pages, or for an index further sitemaps.
type Sitemap struct{ Pages, Sitemaps []string }

// ParseSitemap reads a sitemap or a sitemap index in XML, an RSS or Atom feed, or a sitemap of plain text.
// Each may be gzipped.
func ParseSitemap(r io.Reader) (Sitemap, error) { return ReadSitemap(r, io.Discard) }

// ReadSitemap is ParseSitemap that writes what it unpacks to hold, which may refuse it with too_many_calls.
func ReadSitemap(r io.Reader, hold io.Writer) (m Sitemap, err error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if r, err = gzip.NewReader(buffered); err != nil {
			return m, BadSitemap("its gzip is damaged: %v", err)
		}
	}
	data, err := io.ReadAll(io.TeeReader(io.LimitReader(r, maxSitemapBytes+1), hold))
	if farm.HasCode(err, farm.CodeTooManyCalls) {
		return m, err
	} else if err != nil {
		return m, BadSitemap("it was cut off: %v", err)
	} else if len(data) > maxSitemapBytes {
		return m, BadSitemap("it is over %d MiB", maxSitemapBytes>>20)
	}
	if data = plaintext.Decode(data); bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
		return readXMLSitemap(data)
	}
	list, err := readURLList(string(data), false)
	if err == nil && len(list.titles) > 0 {
		return m, onLine(BadSitemap("%.80q is not a URL", list.titles[0].text), list.titles[0].line)
	}
	return Sitemap{Pages: list.urls}, err
}

// BadSitemap makes the Error for a file that is no sitemap.
func BadSitemap(format string, args ...any) error {
	return farm.Errorf(http.StatusBadRequest, farm.CodeInvalidSitemap, format, args...).WithHint("Name a sitemap or a sitemap index as sitemaps.org defines them, or an RSS or Atom feed.")
}
