package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

// floors is the import graph, from the bottom up, as docs/architecture.md draws it. A package may import
// those on lower floors. An entry stands for its directory and, unless they have entries of their own, those below it.
var floors = [][]string{
	{"internal"},
	{"emulation", "farm/journey", "images"},
	{"farm"},
	{"emulation/intercept", "farm/agent", "farm/artifact", "farm/budget", "farm/ledger", "farm/paging", "farm/progress", "farm/recording", "farm/savedstate", "farm/seal"},
	{"farm/experiment", "farm/sweep"},
	{"farm/monitor"},
	{"farm/client", "farm/report", "browser"},
	// From here on it is the server. The Go client and the lease agent lie below it.
	{"farm/access", "farm/readiness"},
	{"farm/files", "farm/job", "farm/tunnels"},
	{"farm/logins", "farm/recordings"},
	{"farm/session"},
	{"farm/audit", "farm/drive", "pool"},
	{"farm/sweep/runner"},
	{"farm/experiment/lab", "farm/monitor/watch"},
	{"farm/service"},
	{"api", "queue"},
	{"cmd"},
}

// libraries names the one package, with those below it, that may import each large library.
var libraries = map[string]string{
	"github.com/hibiken/asynq": "queue", "github.com/redis/": "queue", "github.com/docker/": "pool/docker",
	"github.com/labstack/": "api", "github.com/modelcontextprotocol/": "api/mcp", "github.com/chromedp/": "browser",
	"k8s.io/": "pool/kubernetes", "github.com/minio/": "farm/artifact/s3", "github.com/prometheus/": "api",
	"golang.org/x/text/encoding": "internal/plaintext", "golang.org/x/text/transform": "internal/plaintext",
}

// importsOf lists the imports of each of our packages that is part of root.
func importsOf(t *testing.T, root string) map[string][]string {
	listing := ft.Run(t, nil, "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "slowlane/"+root).Stdout
	imports := map[string][]string{}
	for line := range strings.Lines(listing) {
		paths := strings.Fields(line)
		if dir, ours := strings.CutPrefix(paths[0], "slowlane/"); ours {
			imports[dir] = paths[1:]
		}
	}
	if imports[root] == nil {
		t.Fatalf("%s was not listed", root)
	}
	return imports
}

// placeOf finds the entry of floors that stands for dir. Each package of farm needs its own.
func placeOf(t *testing.T, dir string) (entry string, floor int) {
	for entry = dir; entry != "." && (entry != "farm" || dir == "farm"); entry = path.Dir(entry) {
		if floor = slices.IndexFunc(floors, func(entries []string) bool { return slices.Contains(entries, entry) }); floor >= 0 {
			return entry, floor
		}
	}
	t.Fatalf("%s has no floor: give it one here, and in docs/architecture.md", dir)
	return "", 0
}

func TestImportsPointDown(t *testing.T) {
	for from, imports := range importsOf(t, "cmd/slowlane") {
		fromEntry, fromFloor := placeOf(t, from)
		for _, to := range imports {
			if dir, ours := strings.CutPrefix(to, "slowlane/"); ours {
				if entry, floor := placeOf(t, dir); entry != fromEntry && floor >= fromFloor {
					t.Errorf("%s imports %s, which is not below it", from, dir)
				}
			}
			for library, owner := range libraries {
				if strings.HasPrefix(to, library) && !strings.HasPrefix(from, owner) {
					t.Errorf("%s imports %s, which belongs to %s", from, to, owner)
				}
			}
		}
	}
}

func TestTheArchitecturePageDrawsTheSameFloors(t *testing.T) {
	_, section, _ := strings.Cut(read(t, "docs/architecture.md"), "## Packages")
	_, drawing, _ := strings.Cut(section, "```\n")
	drawing, _, _ = strings.Cut(drawing, "```")
	var drawn [][]string
	for _, m := range regexp.MustCompile(`(?m)^ *(\d*) +([a-z][a-z/]*)  `).FindAllStringSubmatch(drawing, -1) {
		if m[1] != "" { // a number begins a floor
			drawn = slices.Insert(drawn, 0, nil)
		}
		drawn[0] = append(drawn[0], m[2])
	}
	sameEntries := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	if !slices.EqualFunc(drawn, floors, sameEntries) {
		t.Errorf("the page draws\n%v\nand the rule is\n%v", drawn, floors)
	}
}

func TestTheVocabularyAndTheSchedulerDoNoIO(t *testing.T) {
	imports := importsOf(t, "farm/ledger")
	for _, dir := range []string{"farm", "farm/ledger"} {
		for _, banned := range []string{"os", "net", "io/fs", "log/slog", "sync"} {
			if slices.Contains(imports[dir], banned) {
				t.Errorf("%s imports %s", dir, banned)
			}
		}
	}
}
