package rules

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"slowlane/api"
	"slowlane/farm/service"
	ft "slowlane/internal/farmtest"
)

// pages lists the manual, by paths from the root.
func pages(t *testing.T) []string {
	all := []string{"README.md", "CONTRIBUTING.md"}
	for _, pattern := range []string{"docs/*.md", "docs/guides/*.md"} {
		found, err := fs.Glob(os.DirFS(ft.Root()), pattern)
		ft.Must(t, err)
		all = append(all, found...)
	}
	return all
}

var codeBlock = regexp.MustCompile("(?ms)^```.*?^```")

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.+)`).FindAllStringSubmatch(prose(t, page), -1) {
		plain := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		anchor := plain
		for n := 1; slices.Contains(all, anchor); n++ {
			anchor = fmt.Sprint(plain, "-", n)
		}
		all = append(all, anchor)
	}
	return all
}

func TestTheDocsListEveryServerFlagAndNoOther(t *testing.T) {
	real := matches(`(?m)^ +(--[a-z0-9-]+) `, help(t, "up"))
	if documented := matches("(?m)^\\| `(--[a-z0-9-]+)`", read(t, "docs/running.md")); len(real) == 0 || !slices.Equal(real, documented) {
		t.Errorf("slowlane up has\n%v\nand docs/running.md lists\n%v", real, documented)
	}
}

func TestTheDocsListEveryRoute(t *testing.T) {
	docs := read(t, "docs/api.md")
	for _, route := range api.New(api.Config{Service: service.New(service.Config{})}).Routes() {
		path := regexp.MustCompile(`:(\w+)`).ReplaceAllString(route.Path, "{$1}")
		if len(path) > 1 {
			path = strings.TrimSuffix(path, "/")
		}
		if !regexp.MustCompile(`(?m)^\|.*\b` + route.Method + `\b.*[ ` + "`]" + regexp.QuoteMeta(path) + "`").MatchString(docs) {
			t.Errorf("docs/api.md lacks %s %s", route.Method, path)
		}
	}
}

func TestTheREADMELinksToEveryPage(t *testing.T) {
	linked := matches(`\]\(([^)#]+)`, prose(t, "README.md"))
	for _, page := range pages(t)[1:] {
		if !slices.Contains(linked, page) {
			t.Errorf("the README does not link to %s", page)
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range matches(`\]\(([^):]+)\)`, prose(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := os.Stat(filepath.Join(ft.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", page, link)
			}
		}
	}
}
