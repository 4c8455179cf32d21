// Package rules holds the repository's own rules, as tests.
package rules

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

func TestImportsPointOneWay(t *testing.T) {
	layers := map[string]int{"internal": -1, "emulation": 0, "images": 0, "farm": 1, "api": 2, "pool": 2, "browser": 2, "queue": 2, "cmd": 3}
	owners := map[string]string{
		"github.com/hibiken/asynq": "queue", "github.com/redis/": "queue", "github.com/docker/": "pool/docker",
		"github.com/labstack/": "api", "github.com/modelcontextprotocol/": "api/mcp", "github.com/chromedp/": "browser",
		"k8s.io/": "pool/kubernetes", "github.com/minio/": "farm/artifact/s3", "github.com/prometheus/": "api",
		"golang.org/x/text/encoding": "internal/plaintext", "golang.org/x/text/transform": "internal/plaintext",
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
