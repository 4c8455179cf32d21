package sweepreport

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"net/url"
	"strings"
	"sync"
	"time"

	"slowlane/farm/sweep/results"
)

//go:embed *.html
var templateFiles embed.FS

//go:embed style.css
var stylesheet string

// pageStyle is what a page of its own needs around a fragment.
const pageStyle = `html{color-scheme:light dark}body.sl-report{max-width:78rem;margin:0 auto;padding:1.5rem 1rem 3rem;background:var(--page)}`

// Stylesheet returns the CSS of fragments. Every rule in it is scoped to the class sl-report.
func Stylesheet() []byte { return []byte(stylesheet) }

var templates = sync.OnceValue(func() *template.Template {
	css := stylesheet + pageStyle
	sum := sha256.Sum256([]byte(css))
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style": func() template.HTML { return template.HTML("<style>" + css + "</style>") }, //nolint:gosec // our own file
		"policy": func() string {
			return "default-src 'none'; img-src data:; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
		},
		"value": Value, "optional": optional, "label": Label, "title": title, "count": count, "plural": plural,
		"clip": shortLine, "method": method, "outcome": outcomeName, "evidence": evidence, "evidenceName": evidenceName, "explanation": explanation, "failure": failureText,
		"date": func(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 MST") },
	}).ParseFS(templateFiles, "*.html"))
})

// HTML writes the report as one page, which needs no script and loads nothing.
func HTML(w io.Writer, r *results.Results) error {
	return templates().ExecuteTemplate(w, "sweep page", viewOf(r))
}

// Fragment writes the body of the report for another page to hold, with Stylesheet. It has no script and no
// inline style, so it works under a strict Content-Security-Policy.
func Fragment(w io.Writer, r *results.Results) error {
	return templates().ExecuteTemplate(w, "sweep", viewOf(r))
}

// ComparisonHTML is HTML for a comparison.
func ComparisonHTML(w io.Writer, c *results.Comparison) error {
	return templates().ExecuteTemplate(w, "comparison page", comparisonViewOf(c))
}

// ComparisonFragment is Fragment for a comparison.
func ComparisonFragment(w io.Writer, c *results.Comparison) error {
	return templates().ExecuteTemplate(w, "comparison", comparisonViewOf(c))
}

// safeLink returns an address if it is http(s) or relative, and else "".
func safeLink(address string) string {
	if u, err := url.Parse(address); err == nil && (u.Scheme == "" || strings.HasPrefix(u.Scheme, "http")) {
		return address
	}
	return ""
}

// banner opens a report.
type banner struct {
	// Tone is good, fair or poor.
	Tone, Headline string
	Tiles          []tile
	Doubts         []string
}

type tile struct {
	Name, Value, Tone string
}

// alarm is a tile that takes its tone only if it counts anything.
func alarm(name string, n int, tone string) tile {
	if n == 0 {
		tone = ""
	}
	return tile{name, count(n), tone}
}
