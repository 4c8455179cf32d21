// Package rules holds the repository's own rules, as tests.
package rules

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"slowlane/api"
	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

func TestImportsPointOneWay(t *testing.T) {
	layers := map[string]int{"emulation": 0, "images": 0, "farm": 1, "api": 2, "pool": 2, "browser": 2, "queue": 2, "cmd": 3}
	owners := map[string]string{
		"github.com/hibiken/asynq": "queue", "github.com/redis/": "queue", "github.com/docker/": "pool/docker",
		"github.com/labstack/": "api", "github.com/modelcontextprotocol/": "api/mcp", "github.com/chromedp/": "browser",
		"k8s.io/": "pool/kubernetes", "github.com/minio/": "farm/artifact/s3", "github.com/prometheus/": "api",
	}
	listing := ft.Run(t, nil, "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "slowlane/cmd/slowlane").Stdout
	top := func(path string) string { return strings.Split(path, "/")[1] }
	checked := 0
	for line := range strings.Lines(listing) {
		paths := strings.Fields(line)
		from := paths[0]
		if !strings.HasPrefix(from, "slowlane/") {
			continue
		}
		checked++
		for _, to := range paths[1:] {
			if strings.HasPrefix(to, "slowlane/") && top(to) != top(from) {
				if layer, known := layers[top(to)]; !known || layer >= layers[top(from)] {
					t.Errorf("%s imports %s", from, to)
				}
			}
			for library, owner := range owners {
				if strings.HasPrefix(to, library) && !strings.HasPrefix(from, "slowlane/"+owner) {
					t.Errorf("%s imports %s, which belongs to %s", from, to, owner)
				}
			}
		}
	}
	if checked < len(layers) {
		t.Fatalf("only %d packages were listed", checked)
	}
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(filepath.Join(ft.Root(), path))
	ft.Must(t, err)
	return string(data)
}

func matches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

func TestTheDocsListEveryServerFlagAndNoOther(t *testing.T) {
	real := matches(`(?m)^ +(--[a-z-]+) `, ft.Run(t, nil, ft.Binary(), "up", "--help").Stdout)
	if documented := matches("(?m)^\\| `(--[a-z-]+)`", read(t, "docs/running.md")); len(real) == 0 || !slices.Equal(real, documented) {
		t.Errorf("slowlane up has\n%v\nand docs/running.md lists\n%v", real, documented)
	}
}

func TestTheDocsListEveryRoute(t *testing.T) {
	docs := read(t, "docs/api.md")
	for _, route := range api.New(api.Config{Service: farm.NewService(farm.Config{})}).Routes() {
		path := regexp.MustCompile(`:(\w+)`).ReplaceAllString(route.Path, "{$1}")
		if len(path) > 1 {
			path = strings.TrimSuffix(path, "/")
		}
		if !regexp.MustCompile(`(?m)^\|.*\b` + route.Method + `\b.*[ ` + "`]" + regexp.QuoteMeta(path) + "`").MatchString(docs) {
			t.Errorf("docs/api.md lacks %s %s", route.Method, path)
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(ft.Root(), "docs", "*.md"))
	ft.Must(t, err)
	for _, page := range append(pages, filepath.Join(ft.Root(), "README.md")) {
		page, _ = filepath.Rel(ft.Root(), page)
		if page != "README.md" && !strings.Contains(read(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
		for _, link := range matches(`\]\(([^):#]+)[)#]`, read(t, page)) {
			if _, err := os.Stat(filepath.Join(ft.Root(), filepath.Dir(page), link)); err != nil {
				t.Errorf("%s links to %s", page, link)
			}
		}
	}
}
