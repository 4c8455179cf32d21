package changes

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// tag is an element's start tag, and where it stands in its document.
type tag struct {
	name       string
	attributes []html.Attribute
	// The tag is from start to end. close is the end of its end tag if it has raw text, as a script does.
	start, end, close int
	text              []byte
}

func (t tag) has(name string) bool {
	return slices.ContainsFunc(t.attributes, func(a html.Attribute) bool { return a.Key == name })
}

func (t tag) get(name string) string {
	if i := slices.IndexFunc(t.attributes, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return t.attributes[i].Val
	}
	return ""
}

// is reports whether an attribute has a word.
func (t tag) is(name, word string) bool {
	return slices.Contains(strings.Fields(strings.ToLower(t.get(name))), word)
}

// readTags lists a document's start tags, and the end tag of its body as /body. It leaves out those in templates.
func readTags(document []byte) (tags []tag) {
	z, at, templates := html.NewTokenizer(bytes.NewReader(document)), 0, 0
	rawText := []string{"script", "style", "iframe"}
	for kind := z.Next(); kind != html.ErrorToken; kind = z.Next() {
		start := at
		at += len(z.Raw())
		token, last := z.Token(), &tag{}
		if len(tags) > 0 && templates == 0 {
			last = &tags[len(tags)-1]
		}
		switch isStart := kind == html.StartTagToken || kind == html.SelfClosingTagToken; {
		case token.Data == "template" && isStart:
			templates++
		case token.Data == "template" && kind == html.EndTagToken:
			templates = max(0, templates-1)
		case templates > 0:
		case isStart:
			tags = append(tags, tag{name: token.Data, attributes: token.Attr, start: start, end: at, close: at})
		case kind == html.EndTagToken && token.Data == "body":
			tags = append(tags, tag{name: "/body", start: start, end: at, close: at})
		case kind == html.EndTagToken && token.Data == last.name && slices.Contains(rawText, last.name) && last.close == last.end:
			last.close, last.text = at, document[last.end:start]
		}
	}
	return tags
}

// adding is the edit that gives a tag of the page more attributes, right after its name.
func (s *Site) adding(t tag, attributes string) edit {
	at := t.start + len("<") + len(t.name)
	return edit{s.page, at, at, " " + attributes}
}

// removing is the edit that takes an attribute off a tag of the page.
func (s *Site) removing(t tag, name string) edit {
	attribute := regexp.MustCompile(`(?i)\s+` + name + `\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)`)
	if at := attribute.FindIndex(s.page.content[t.start:t.end]); at != nil {
		return edit{s.page, t.start + at[0], t.start + at[1], ""}
	}
	return edit{s.page, t.start, t.start, ""}
}

// hinting is the edit that puts a line into the page's head, before all that it loads.
func (s *Site) hinting(line string) edit {
	at := len(s.page.content)
	first := slices.IndexFunc(s.tags, func(t tag) bool { return !slices.Contains([]string{"html", "head", "meta", "title", "base"}, t.name) })
	if first >= 0 {
		at = s.tags[first].start
	}
	if end := regexp.MustCompile(`(?i)</head\s*>`).FindIndex(s.page.content[:at]); end != nil {
		at = end[0]
	}
	return edit{s.page, at, at, line + s.breakBefore(at)}
}

// breakBefore is the line break and the indent before a place in the page, or "" if that is within a line.
func (s *Site) breakBefore(at int) string {
	before := s.page.content[:at]
	line := bytes.TrimRight(before, " \t")
	if !bytes.HasSuffix(line, []byte("\n")) {
		return ""
	}
	return string(before[len(bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))):])
}

// fileOf is what a tag loads, or nil.
func (s *Site) fileOf(t tag) *file {
	if address := s.resolve(t.get("src") + t.get("href")); address != "" {
		return s.named(address)
	}
	return nil
}

// shows reports whether a tag is an image that may show a file.
func (s *Site) shows(t tag, f *file) bool {
	sources := append(strings.FieldsFunc(t.get("srcset"), func(r rune) bool { return r == ',' || r == ' ' || r == '\n' }), t.get("src"))
	return t.name == "img" && f != nil && slices.ContainsFunc(sources, func(source string) bool { return s.named(s.resolve(source)) == f })
}
