package changes

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"slowlane/emulation/intercept/coding"
	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/experiment"
)

// Change is one thing to try.
type Change struct {
	ID, Title string
	// Metric is what it is meant to improve.
	Metric string
	// Includes lists the changes that it is made of, if it is several.
	Includes []string
	// Rules are what it does to requests, beside what it does to files.
	Rules []farm.Rule

	edits []edit
	// bodies take the place of whole files, and packed are the files that are to be compressed.
	bodies map[*file]body
	packed []*file
	// copied are the files of which it puts a copy into the page.
	copied []*file
	// styles are the style elements that it adds, which a Content-Security-Policy must allow.
	styles []string
	// notes say what to do that a diff cannot.
	notes []string
}

// edit puts text in the place of some bytes of a file.
type edit struct {
	file       *file
	start, end int
	text       string
}

// body is new content for a file.
type body struct {
	content []byte
	// renamed is set if it is of another type, and so needs another name.
	renamed, contentType string
}

func (c *Change) isEmpty() bool { return len(c.edits)+len(c.bodies)+len(c.packed)+len(c.Rules) == 0 }

func (c *Change) replace(f *file, b body) {
	if c.bodies == nil {
		c.bodies = map[*file]body{}
	}
	c.bodies[f] = b
}

// clashes reports whether two changes cannot both be made.
func (c *Change) clashes(other *Change) bool {
	oneWay := func(a, b *Change) bool {
		for _, e := range a.edits {
			_, isReplaced := b.bodies[e.file]
			overlaps := slices.ContainsFunc(b.edits, func(o edit) bool {
				return o.file == e.file && (o.start < e.end && e.start < o.end || o == e)
			})
			if isReplaced || overlaps || slices.Contains(b.copied, e.file) {
				return true
			}
		}
		return slices.ContainsFunc(slices.Collect(maps.Keys(a.bodies)), func(f *file) bool { _, both := b.bodies[f]; return both })
	}
	return oneWay(c, other) || oneWay(other, c)
}

// Together makes one change of several, but for those that clash with an earlier one.
func Together(winners []*Change) *Change {
	all := &Change{ID: experiment.TogetherID, Metric: winners[0].Metric}
	for _, c := range winners {
		if all.clashes(c) {
			continue
		}
		all.Includes, all.Rules, all.notes = append(all.Includes, c.ID), append(all.Rules, c.Rules...), append(all.notes, c.notes...)
		all.edits, all.packed = append(all.edits, c.edits...), append(all.packed, c.packed...)
		all.copied, all.styles = append(all.copied, c.copied...), append(all.styles, c.styles...)
		for f, b := range c.bodies {
			all.replace(f, b)
		}
	}
	for i, e := range all.edits { // What one adds may name a file that another renames.
		for f, b := range all.bodies {
			if b.renamed != "" {
				e.text = strings.ReplaceAll(e.text, "/"+path.Base(f.address.EscapedPath()), "/"+b.renamed)
			}
		}
		all.edits[i] = e
	}
	all.Title = "Together: " + strings.Join(all.Includes, ", ")
	return all
}

// Applied is a change, made.
type Applied struct {
	// Entries take the place of the recording's own.
	Entries []*replay.Entry
	// Notes say in words what Diff cannot. Edits says in words what it does, for where it is too long to be read.
	Notes, Diff, Edits string
	// Files are those that are new or replaced whole, by their path.
	Files map[string][]byte
}

// Apply makes a change.
func (s *Site) Apply(c *Change) (Applied, error) {
	a, notes := Applied{Files: map[string][]byte{}}, slices.Clone(c.notes)
	contents := map[*file][]byte{}
	for _, f := range s.files {
		if b, isReplaced := c.bodies[f]; isReplaced {
			contents[f] = b.content
		} else if edits := slices.DeleteFunc(slices.Clone(c.edits), func(e edit) bool { return e.file != f }); len(edits) > 0 {
			contents[f], a.Edits = edited(f.content, edits), a.Edits+s.describe(edits)
		} else if slices.Contains(c.packed, f) {
			contents[f] = f.content
		}
	}
	policies := s.mindHashes(contents, c.styles)
	for _, f := range s.files {
		content, isChanged := contents[f]
		if !isChanged {
			continue
		}
		e, err := c.entryOf(f, content)
		if err != nil {
			return a, err
		}
		if policy := policies[f]; policy != nil && !slices.Equal(policy, f.Header[policyHeader]) {
			e.Header[policyHeader], notes = policy, append(notes, fmt.Sprintf("Send %s with this %s: %s", s.path(f), policyHeader, strings.Join(policy, ", ")))
		}
		name := s.path(f)
		switch b, isReplaced := c.bodies[f]; {
		case b.renamed != "":
			name = name[:strings.LastIndex(name, "/")+1] + b.renamed
			fallthrough
		case isReplaced || !utf8.Valid(content) && !bytes.Equal(content, f.content):
			a.Files[name], notes = content, append(notes, fmt.Sprintf("Copy this change's file %s, of %d KB, into the site. It takes the place of %s, of %d KB.",
				name, len(content)>>10, s.path(f), len(f.content)>>10))
		default:
			a.Diff += udiff.Unified("a/"+name, "b/"+name, string(f.content), string(content))
		}
		a.Entries = append(a.Entries, e)
	}
	for _, note := range notes {
		a.Notes += note + "\n"
	}
	return a, nil
}

func edited(content []byte, edits []edit) (out []byte) {
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	done := 0
	for _, e := range edits {
		if e.start >= done {
			out, done = append(append(out, content[done:e.start]...), e.text...), e.end
		}
	}
	return append(out, content[done:]...)
}

// describe says what the edits of one file do, each with the text around it.
func (s *Site) describe(edits []edit) (words string) {
	const around, longest, most = 60, 200, 20
	quote := func(text []byte) string {
		if len(text) > longest {
			return strconv.Quote(string(text[:longest])) + "…"
		}
		return strconv.Quote(string(text))
	}
	for _, e := range edits[:min(len(edits), most)] {
		content := e.file.content
		if e.start == e.end {
			words += fmt.Sprintf("In %s, insert %s before %s.\n", s.path(e.file), quote([]byte(e.text)), quote(content[e.end:min(len(content), e.end+around)]))
		} else {
			words += fmt.Sprintf("In %s, replace %s with %s.\n", s.path(e.file), quote(content[e.start:e.end]), quote([]byte(e.text)))
		}
	}
	return words
}

// entryOf is a file's answer with new content.
func (c *Change) entryOf(f *file, content []byte) (*replay.Entry, error) {
	if slices.Contains(c.packed, f) {
		gzip, _ := coding.Named("gzip") // it is known
		e := f.WithBody(gzip.Pack(content))
		e.Header.Set("Content-Encoding", "gzip")
		return e, nil
	}
	e, err := f.WithContent(content)
	if b := c.bodies[f]; err == nil && b.renamed != "" {
		query := strings.TrimPrefix(e.URL, withoutQuery(e.URL))
		e.URL = e.URL[:strings.LastIndex(withoutQuery(e.URL), "/")+1] + b.renamed + query
		e.Header.Set("Content-Type", b.contentType)
	}
	return e, err
}

// Own makes a change of a caller's rules. Those that give a file other content are made on the recording, so that
// the file keeps its server's time and its compression.
func (s *Site) Own(own experiment.Change) (*Change, error) {
	c := &Change{ID: own.ID, Title: "Your change " + own.ID, Metric: farm.MetricLCP}
	for i, r := range own.Rules {
		refuse := func(format string, args ...any) *farm.Error {
			return farm.Errorf(http.StatusUnprocessableEntity, farm.CodePatchFailed, "the change %s: rules[%d] %s", own.ID, i, fmt.Sprintf(format, args...))
		}
		matches := func(e *replay.Entry) bool {
			return r.ForThirdParties() && !s.isOwn(e.URL) || farm.ParseRequestPatterns([]string{r.Match}).Match(e.Method, e.URL)
		}
		files := slices.DeleteFunc(slices.Clone(s.files), func(f *file) bool { return !matches(f.Entry) })
		content := bodyOnly(r.Respond)
		switch isAskedFor := r.Respond != nil && len(own.Rules) > 1; { // Another of its rules may lead to a new file.
		case !slices.ContainsFunc(s.recording.Entries, matches) && !isAskedFor:
			return nil, refuse("matches nothing: the page makes no request that fits %.200s", r.Match).WithHint("An audit's HAR lists the page's requests.")
		case len(r.Replace) > 0:
			for j, replacement := range r.Replace {
				if err := c.replaceOnce(files, replacement); err != nil {
					return nil, refuse("replace[%d] %v", j, err).WithHint("Give a text that stands exactly once, as the server sends it.")
				}
			}
		case content != nil && len(files) > 1:
			return nil, refuse("matches twice or more: %s and %s", s.path(files[0]), s.path(files[1])).WithHint("Narrow its match to one file.")
		case content != nil && len(files) == 1 && utf8.Valid(content) && utf8.Valid(files[0].content):
			c.edits = append(c.edits, edit{files[0], 0, len(files[0].content), string(content)})
		case content != nil && len(files) == 1:
			c.replace(files[0], body{content: content})
		default:
			c.Rules, c.notes = append(c.Rules, r), append(c.notes, fmt.Sprintf("Make the site do what the rule does: %s %.200s.", r.Action(), r.Match))
		}
	}
	return c, nil
}

// bodyOnly is the content of a response that says nothing else, and otherwise nil.
func bodyOnly(r *farm.RuleResponse) []byte {
	if r == nil || r.Status != 0 || r.ContentType != "" || len(r.Headers) > 0 || len(r.Body)+len(r.BodyBase64) == 0 {
		return nil
	}
	return append([]byte(r.Body), r.BodyBase64...)
}

func (c *Change) replaceOnce(files []*file, r farm.Replacement) error {
	found, count := edit{}, 0
	for _, f := range files {
		if at := bytes.Index(f.content, []byte(r.Find)); at >= 0 {
			found, count = edit{f, at, at + len(r.Find), r.With}, count+bytes.Count(f.content, []byte(r.Find))
		}
	}
	switch {
	case count == 0:
		return fmt.Errorf("matches nothing: %.100q is not in what the rule matches", r.Find)
	case count > 1:
		return fmt.Errorf("matches twice or more: %.100q stands %d times", r.Find, count)
	case c.clashes(&Change{edits: []edit{found}}):
		return fmt.Errorf("matches text that an earlier one has changed: %.100q", r.Find)
	}
	c.edits = append(c.edits, found)
	return nil
}
