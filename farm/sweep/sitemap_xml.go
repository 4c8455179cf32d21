package sweep

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"slowlane/farm"
)

// Limits of XML.
const (
	// maxXMLToken bounds a tag or a text, as a tag's attributes take many times their bytes in memory.
	maxXMLToken      = 1 << 20
	maxXMLAttributes = 200
	maxXMLDepth      = 100 // an Atom entry may hold a whole page
)

// xmlFormat says where a kind of sitemap has its addresses.
type xmlFormat struct {
	depth   int    // how many elements enclose an entry
	entry   string // its name, or "" if every element at that depth is one
	address string // the child of an entry that has the address; that of an image or a video lies deeper
}

// xmlFormats are by the name of the outermost element.
var xmlFormats = map[string]xmlFormat{
	"urlset": {1, "", "loc"}, "sitemapindex": {1, "", "loc"},
	"rss": {2, "item", "link"}, "rdf": {1, "item", "link"}, "feed": {1, "entry", "link"},
}

// element is an XML element that is open.
type element struct {
	xml.StartElement
	name string // in lower case
	line int
	text []byte
}

func (e element) attribute(name string) string {
	if i := slices.IndexFunc(e.Attr, func(a xml.Attr) bool { return a.Name.Local == name }); i >= 0 {
		return e.Attr[i].Value
	}
	return ""
}

// xmlSitemap collects addresses as the elements go by.
type xmlSitemap struct {
	Sitemap
	format xmlFormat
	open   []element
	// Of the entry that is open: whether it has given an address, and RSS's stand-in for one.
	hasAddress bool
	permalink  string
}

func readXMLSitemap(data []byte) (Sitemap, error) {
	source := &io.LimitedReader{R: bytes.NewReader(data)}
	decoder := xml.NewDecoder(source)
	decoder.Entity = xml.HTMLEntity // feeds often have &nbsp; in their titles
	decoder.CharsetReader = charset.NewReaderLabel
	if utf8.Valid(data) { // as it is once a byte order mark has been read, whatever the file declares
		decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	}
	var m xmlSitemap
	for {
		source.N = maxXMLToken
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		switch {
		case source.N == 0:
			return Sitemap{}, onLine(BadSitemap("a tag or a text is over %d MiB", maxXMLToken>>20), line)
		case errors.Is(err, io.EOF):
			return m.Sitemap, nil
		case err != nil:
			return Sitemap{}, BadSitemap("%.200v", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			err = m.start(element{StartElement: token, name: strings.ToLower(token.Name.Local), line: line})
		case xml.CharData:
			err = m.addText(token, line)
		case xml.EndElement:
			err = m.end()
		}
		if err != nil {
			return Sitemap{}, err
		}
	}
}

func (m *xmlSitemap) start(e element) error {
	if len(m.open) == 0 {
		var known bool
		if m.format, known = xmlFormats[e.name]; !known {
			return BadSitemap("it begins with <%.40s>, not <urlset>, <sitemapindex>, <rss> or <feed>", e.name)
		}
	}
	if len(m.open) > maxXMLDepth || len(e.Attr) > maxXMLAttributes {
		return onLine(BadSitemap("it is nested too deeply, or a tag has over %d attributes", maxXMLAttributes), e.line)
	}
	if len(m.open) > 0 && len(m.open) != m.format.depth && e.name == cmp.Or(m.format.entry, "url") && e.Name.Space == m.open[0].Name.Space {
		return onLine(BadSitemap("this <%s> is out of place, within <%.40s>", e.name, m.open[len(m.open)-1].name), e.line)
	}
	m.open = append(m.open, e)
	return nil
}

func (m *xmlSitemap) addText(text []byte, line int) error {
	if len(m.open) == m.format.depth+2 {
		e := &m.open[len(m.open)-1]
		e.text = append(e.text, text...)
	} else if before, _, found := bytes.Cut(text, []byte("://")); found && len(m.open) <= m.format.depth {
		return onLine(BadSitemap("a URL stands outside any entry"), line+bytes.Count(before, []byte("\n")))
	}
	return nil
}

func (m *xmlSitemap) end() error {
	depth := m.format.depth
	inEntry := len(m.open) > depth && (m.format.entry == "" || m.open[depth].name == m.format.entry)
	e := m.open[len(m.open)-1]
	m.open = m.open[:len(m.open)-1]
	switch {
	case inEntry && len(m.open) == depth+1:
		return m.endChild(e)
	case inEntry && len(m.open) == depth:
		return m.endEntry(e)
	}
	return nil
}

func (m *xmlSitemap) endChild(e element) error {
	switch {
	case e.name == "guid" && e.attribute("isPermaLink") != "false":
		m.permalink = string(e.text)
	case e.name != m.format.address:
	case e.attribute("href") == "":
		return m.add(string(e.text), e.line)
	case m.open[0].name == "feed" && !m.hasAddress && cmp.Or(e.attribute("rel"), "alternate") == "alternate":
		return m.add(e.attribute("href"), e.line)
	}
	return nil
}

func (m *xmlSitemap) endEntry(e element) (err error) {
	if !m.hasAddress && m.permalink != "" {
		err = m.add(m.permalink, e.line)
	} else if !m.hasAddress {
		err = onLine(BadSitemap("this <%.40s> has no <%s> to a page", e.name, m.format.address), e.line)
	}
	m.hasAddress, m.permalink = false, ""
	return err
}

func (m *xmlSitemap) add(address string, line int) error {
	address = trim(address)
	err := CheckPage(address)
	if strings.ContainsAny(address, " \t") && strings.Count(address, "://") > 1 {
		err = checkListed(address) // two URLs, not one with a space
	}
	switch {
	case err != nil:
		return onLine(err, line)
	case len(m.Pages)+len(m.Sitemaps) == farm.MaxValues:
		return errTooManyPages
	case m.open[0].name == "sitemapindex":
		m.Sitemaps = append(m.Sitemaps, address)
	default:
		m.Pages = append(m.Pages, address)
	}
	m.hasAddress = true
	return nil
}
