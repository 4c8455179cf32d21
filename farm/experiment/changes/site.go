// Package changes turns the findings of an audit into changes to its recording, each with the patch that makes
// the same change to the site. What is measured is thus exactly what the patch does. It does no I/O.
//
// # Adding a change
//
//  1. Write a method of Site that returns a Change of edits, whole bodies or rules, or an empty one. Apply makes the patch.
//  2. List it in Found, and its id in Kinds and in docs/experiments.md.
//  3. Give it a case in changes_test.go, and a page with its mended twin in internal/faultsite.
package changes

import (
	"bytes"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// Site is a recorded page, with what an audit of it has found.
type Site struct {
	recording *replay.Recording
	audit     *farm.AuditRun
	files     []*file
	// page is the top document, and tags are its elements.
	page *file
	tags []tag
	base *url.URL
}

// file is a whole answer that can be changed.
type file struct {
	*replay.Entry
	content []byte
	address *url.URL
}

// NewSite reads a recording. audit is a run on it.
func NewSite(r *replay.Recording, audit *farm.AuditRun) (*Site, error) {
	s := &Site{recording: r, audit: audit}
	for _, e := range r.Entries {
		isRepeat := slices.ContainsFunc(s.files, func(f *file) bool { return f.URL == e.URL && f.Method == e.Method && bytes.Equal(f.Posted, e.Posted) })
		if isRepeat || e.Open || len(e.Body) == 0 || e.Status != http.StatusOK && !e.IsHTML() || e.Header.Get("Location") != "" {
			continue
		}
		address, badAddress := url.Parse(e.URL)
		if content, err := e.Content(); err == nil && badAddress == nil {
			s.files = append(s.files, &file{e, content, address})
		}
	}
	if s.page = s.named(audit.Metadata.FinalURL); s.page == nil || !s.page.IsHTML() { // An app may have changed its address since.
		first := slices.IndexFunc(s.files, func(f *file) bool {
			return f.IsHTML() && weburl.Origin(f.URL) == weburl.Origin(audit.Metadata.FinalURL)
		})
		if first < 0 {
			return nil, farm.Errorf(http.StatusUnprocessableEntity, farm.CodeNotRecorded, "the recording has no whole HTML of the page").WithHint("Record it again.")
		}
		s.page = s.files[first]
	}
	s.tags, s.base = readTags(s.page.content), s.page.address
	if i := slices.IndexFunc(s.tags, func(t tag) bool { return t.name == "base" && t.has("href") }); i >= 0 {
		if base, err := s.base.Parse(s.tags[i].get("href")); err == nil {
			s.base = base
		}
	}
	return s, nil
}

func withoutQuery(address string) string {
	return address[:strings.IndexAny(address+"?", "?#")]
}

// named finds a file by an address as a report or a page has it, which may be cut short or lack its secrets.
func (s *Site) named(address string) *file {
	address, _, _ = strings.Cut(address, "#")
	for _, matches := range []func(f *file) bool{
		func(f *file) bool { return f.URL == address },
		func(f *file) bool { return withoutQuery(f.URL) == withoutQuery(address) },
		func(f *file) bool {
			start, isCut := strings.CutSuffix(address, "…")
			return isCut && strings.HasPrefix(f.URL, start)
		},
	} {
		if i := slices.IndexFunc(s.files, matches); i >= 0 {
			return s.files[i]
		}
	}
	return nil
}

// resolve gives the whole address of a reference in the page, or "".
func (s *Site) resolve(reference string) string {
	u, err := s.base.Parse(strings.TrimSpace(reference))
	if err != nil || reference == "" {
		return ""
	}
	return weburl.OriginOf(u) + u.RequestURI()
}

// refer is how the page would write an address.
func (s *Site) refer(u *url.URL) string {
	if weburl.OriginOf(u) != weburl.OriginOf(s.base) {
		return u.String()
	}
	return (&url.URL{Path: u.Path, RawPath: u.RawPath, RawQuery: u.RawQuery, ForceQuery: u.ForceQuery, Fragment: u.Fragment}).String()
}

// isOwn reports whether the site's team can change what is at an address.
func (s *Site) isOwn(address string) bool { return weburl.Domain(address) == weburl.Domain(s.page.URL) }

// path is where a static host would keep a file, under its root. Another host's files lie under its name.
func (s *Site) path(f *file) string {
	name := path.Clean("/" + f.address.Path)
	if name == "/" || strings.HasSuffix(f.address.Path, "/") {
		name = path.Join(name, "index.html")
	}
	if f.address.Host != s.page.address.Host {
		name = "/" + f.address.Hostname() + name
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == '\\' {
			return '_'
		}
		return r
	}, name[1:])
}

// request is the first of the load's requests for a file.
func (s *Site) request(f *file) (farm.AuditRequest, bool) {
	i := slices.IndexFunc(s.audit.Waterfall, func(q farm.AuditRequest) bool { return f != nil && s.named(q.URL) == f })
	if i < 0 {
		return farm.AuditRequest{}, false
	}
	return s.audit.Waterfall[i], true
}

// largestPaint is the time of the LCP, or 0.
func (s *Site) largestPaint() float64 {
	if m := s.audit.Report.Reading(farm.MetricLCP); m.Value != nil {
		return *m.Value
	}
	return 0
}

// found lists the resources of one of the audit's findings.
func (s *Site) found(id string) []farm.OpportunityResource {
	for _, o := range s.audit.Report.Opportunities {
		if o.ID == id {
			return o.Resources
		}
	}
	return nil
}
