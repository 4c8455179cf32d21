package changes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tdewolff/minify/v2"
	"github.com/tdewolff/minify/v2/js"
	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/css"
)

// Below these, a file is not worth a change.
const (
	minCompressed = 1400
	minSaved      = 2 << 10
)

func isText(kind string) bool {
	return strings.HasPrefix(kind, "text/") || slices.Contains([]string{"application/wasm", "font/ttf", "font/otf"}, kind) ||
		strings.HasSuffix(kind, "javascript") || strings.HasSuffix(kind, "json") || strings.HasSuffix(kind, "xml")
}

func (s *Site) compress() *Change {
	c, size := &Change{ID: "compress"}, 0
	var kinds []string
	for _, f := range s.files {
		isPlain := slices.Contains([]string{"", "identity"}, f.Header.Get("Content-Encoding"))
		if isPlain && isText(f.Type()) && len(f.Body) >= minCompressed && s.isOwn(f.URL) && !strings.HasSuffix(f.address.Path, ".map") {
			c.packed, kinds, size = append(c.packed, f), append(kinds, f.Type()), size+len(f.Body)
		}
	}
	if size < 2*minSaved {
		return &Change{}
	}
	slices.Sort(kinds)
	kinds = slices.Compact(kinds)
	c.Title = fmt.Sprintf("Compress %d KB of text", size>>10)
	c.notes = []string{
		"Have the server send " + strings.Join(kinds, ", ") + " with gzip. For nginx:",
		"    gzip on; gzip_comp_level 6; gzip_types " + strings.Join(slices.DeleteFunc(kinds, func(kind string) bool { return kind == "text/html" && len(kinds) > 1 }), " ") + ";",
	}
	return c
}

// maxMinified bounds a file that is minified.
const maxMinified = 8 << 20

func (s *Site) minify() *Change {
	c, saved := &Change{ID: "minify"}, 0
	m := minify.New()
	m.AddFunc("css", squeezeCSS)
	m.AddFunc("js", js.Minify)
	for _, f := range s.files {
		q, _ := s.request(f)
		if q.Type != "js" && q.Type != "css" || !s.isOwn(f.URL) || len(f.content) > maxMinified {
			continue
		}
		// The library writes into what it reads. A file that it cannot read stays as it is.
		if small, err := m.Bytes(q.Type, slices.Clone(f.content)); err == nil && len(f.content)-len(small) >= max(minSaved, len(f.content)/10) {
			c.replace(f, body{content: small})
			saved += len(f.content) - len(small)
		}
	}
	c.Title = fmt.Sprintf("Minify scripts and styles by %d KB", saved>>10)
	c.notes = []string{"Minify these in the site's build, or use them as they are."}
	return c
}

// squeezeCSS takes out comments and spaces, and leaves every value as it is. The library's minifier saves little more
// once compressed, and can change a page: it takes the font "monospace" for the generic family.
func squeezeCSS(_ *minify.M, w io.Writer, r io.Reader, _ map[string]string) error {
	lexer, out := css.NewLexer(parse.NewInput(r)), []byte{}
	isBoundary := func(kind css.TokenType) bool {
		return kind == css.LeftBraceToken || kind == css.RightBraceToken || kind == css.SemicolonToken || kind == css.CommaToken
	}
	last, gap := css.SemicolonToken, ""
	for kind, text := lexer.Next(); kind != css.ErrorToken; kind, text = lexer.Next() {
		switch {
		case kind == css.WhitespaceToken:
			gap = " "
		case kind == css.CommentToken && !bytes.HasPrefix(text, []byte("/*!")): // That marks a licence.
			gap = cmp.Or(gap, "/**/") // It parts two words, but is no space.
		case kind == css.BadStringToken || kind == css.BadURLToken:
			return errors.New("the sheet is malformed")
		default:
			if !isBoundary(last) && !isBoundary(kind) {
				out = append(out, gap...)
			}
			out, last, gap = append(out, text...), kind, ""
		}
	}
	_, err := w.Write(out)
	return err
}
