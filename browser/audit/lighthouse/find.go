package lighthouse

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/farm"
)

const installHint = "Install Node 22.19 or later and run `npm install -g lighthouse@13` where the browsers run, or name a copy with --lighthouse. " +
	"For containers, run `make image-lighthouse` and pass --image slowlane-browser:lighthouse. The native engine needs none of this."

// Install is a copy of Lighthouse, and a Node that can run it.
type Install struct {
	Version     string
	NodeVersion string
	root, node  string
}

// Find locates Lighthouse by path, which names its package directory or its executable, or on PATH if
// path is empty. Its errors are *farm.Error, and say how to get what is missing.
func Find(ctx context.Context, path string) (*Install, error) {
	root, manifest, ok := findPackage(cmp.Or(path, "lighthouse"), path != "")
	switch major := versionNumbers(manifest.Version)[0]; {
	case !ok && path != "":
		return nil, missing(farm.CodeLighthouseMissing, "--lighthouse names neither Lighthouse's package directory nor its executable")
	case !ok:
		return nil, missing(farm.CodeLighthouseMissing, "Lighthouse is not installed where the browser runs")
	case major != 12 && major != 13:
		// Each major version renames audits, and reading the wrong names would look like a clean page.
		return nil, missing(farm.CodeLighthouseMissing, "Lighthouse %.40s is installed, but only 12 and 13 are understood", manifest.Version)
	}
	node, err := exec.LookPath("node")
	if err != nil {
		return nil, missing(farm.CodeNodeMissing, "Lighthouse needs Node, which is not on PATH where the browser runs")
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, node, "--version").Output()
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), missing(farm.CodeNodeMissing, "Lighthouse needs Node, and the one on PATH does not run"))
	}
	have := strings.TrimPrefix(strings.TrimSpace(string(out)), "v")
	if slices.Compare(versionNumbers(have), versionNumbers(manifest.Engines.Node)) < 0 {
		return nil, missing(farm.CodeNodeMissing, "Lighthouse %.40s needs Node %.40s, but PATH has Node %.40s", manifest.Version, manifest.Engines.Node, have)
	}
	return &Install{Version: manifest.Version, NodeVersion: have, root: root, node: node}, nil
}

func missing(code, format string, args ...any) error {
	return farm.Errorf(http.StatusNotImplemented, code, format, args...).WithHint(installHint)
}

type packageManifest struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Engines struct {
		Node string `json:"node"`
	} `json:"engines"`
}

// findPackage walks up from where name leads to the directory that holds Lighthouse's package.json.
func findPackage(name string, mayBeDir bool) (root string, manifest packageManifest, ok bool) {
	path, err := exec.LookPath(name)
	if err != nil && mayBeDir {
		path, err = name, nil
	}
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", manifest, false
	}
	// The executable is cli/index.js; pnpm puts a shell script in node_modules/.bin instead of a link.
	parent := filepath.Dir(filepath.Dir(path))
	for _, dir := range []string{path, parent, filepath.Join(parent, "lighthouse")} {
		data, err := os.ReadFile(filepath.Join(dir, "package.json"))
		if err == nil && json.Unmarshal(data, &manifest) == nil && manifest.Name == "lighthouse" {
			return dir, manifest, true
		}
	}
	return "", packageManifest{}, false
}

// versionNumbers returns the major, minor and patch of the first version in s, such as ">=22.19".
func versionNumbers(s string) []int {
	numbers := make([]int, 3)
	for i, part := range strings.Split(regexp.MustCompile(`\d+(\.\d+){0,2}`).FindString(s), ".") {
		numbers[i], _ = strconv.Atoi(part) // no number is 0
	}
	return numbers
}
