package changes

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// blockingSheets are the links to style sheets that held up the first paint.
func (s *Site) blockingSheets() []tag {
	return slices.DeleteFunc(slices.Clone(s.tags), func(t tag) bool {
		if t.name != "link" || !t.is("rel", "stylesheet") || t.has("onload") {
			return true
		}
		q, _ := s.request(s.fileOf(t))
		return !q.RenderBlocking
	})
}

// maxInlined bounds the style sheets that are put into a page, which loses their caching.
const maxInlined = 150 << 10

var (
	cssAddress = regexp.MustCompile(`(?i)(url\(\s*["']?|@import\s*["'])([^"')\s#][^"')]*)`)
	// cssImport has the address, and what follows it, such as a media query.
	cssImport = regexp.MustCompile(`(?i)@import\s*(?:url\(\s*["']?|["'])([^"')]+)["']?\s*\)?\s*([^;]*);`)
)

// forPage is a sheet's text as it must stand in the page, from which its addresses then count. The sheets that it
// imports, each a round trip more, take the place of their rules if all of them can: an import counts only at the top.
func (s *Site) forPage(f *file, depth int) (css string, sources []*file) {
	const deepest, most = 5, 20
	css = cssAddress.ReplaceAllStringFunc(strings.ReplaceAll(strings.TrimPrefix(string(f.content), "\ufeff"), "\r\n", "\n"), func(match string) string {
		parts := cssAddress.FindStringSubmatch(match)
		if u, err := f.address.Parse(strings.TrimSpace(parts[2])); err == nil && strings.HasPrefix(u.Scheme, "http") {
			return parts[1] + s.refer(u)
		}
		return match
	})
	sources, isWhole := []*file{f}, true
	whole := cssImport.ReplaceAllStringFunc(css, func(rule string) string {
		parts := cssImport.FindStringSubmatch(rule)
		imported := s.named(s.resolve(parts[1]))
		if isWhole = isWhole && imported != nil && s.isOwn(imported.URL) && parts[2] == "" && depth < deepest && len(sources) < most; !isWhole {
			return rule
		}
		text, more := s.forPage(imported, depth+1)
		sources, isWhole = append(sources, more...), !cssImport.MatchString(text)
		return text
	})
	if !isWhole {
		return css, sources[:1]
	}
	return whole, sources
}

func (s *Site) inlineCSS() *Change {
	c, room := &Change{ID: InlineCSS}, maxInlined
	var inlined []tag
	for _, t := range s.blockingSheets() {
		css, sources := s.forPage(s.fileOf(t), 0)
		if len(css) > room || strings.Contains(strings.ToLower(css), "</style") {
			continue
		}
		text := css // A browser reads CRLF as LF, also for a hash.
		if bytes.Contains(s.page.content, []byte("\r\n")) {
			text = strings.ReplaceAll(css, "\n", "\r\n")
		}
		open := "<style>"
		if t.has("media") {
			open = `<style media="` + html.EscapeString(t.get("media")) + `">`
		}
		c.edits, c.styles, c.copied = append(c.edits, edit{s.page, t.start, t.end, open + text + "</style>"}), append(c.styles, css), append(c.copied, sources...)
		inlined, room = append(inlined, t), room-len(css)
	}
	c.Title = "Inline " + s.names(inlined)
	return c
}

func (s *Site) deferCSS() *Change {
	sheets := s.blockingSheets()
	c := &Change{ID: "defer-css", Title: "Load " + s.names(sheets) + " without blocking"}
	end := len(s.page.content)
	if i := slices.IndexFunc(s.tags, func(t tag) bool { return t.name == "/body" }); i >= 0 {
		end = s.tags[i].start
	}
	for _, t := range sheets {
		if s.forbidsHandlers() { // At the end of the body a link holds up nothing before it.
			c.edits = append(c.edits, edit{s.page, t.start, t.end, ""}, edit{s.page, end, end, string(s.page.content[t.start:t.end])})
			continue
		}
		media := strings.NewReplacer("'", "", `"`, "", `\`, "").Replace(cmp.Or(t.get("media"), "all"))
		c.edits = append(c.edits, s.adding(t, `media="print" onload="this.media='`+html.EscapeString(media)+`'"`), s.removing(t, "media"))
	}
	return c
}
