package lighthouse

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"slowlane/farm"
)

func TestFind(t *testing.T) {
	node, err := exec.LookPath("node")
	must(t, err)
	executable, err := filepath.Abs(modules + "lighthouse12/cli/index.js")
	must(t, err)
	onlyNode, both := t.TempDir(), t.TempDir()
	must(t, os.Symlink(node, filepath.Join(onlyNode, "node")))
	must(t, os.Symlink(node, filepath.Join(both, "node")))
	must(t, os.Symlink(executable, filepath.Join(both, "lighthouse")))
	withManifest := func(text string) string {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "package.json"), []byte(text), 0o600))
		return dir
	}

	for name, c := range map[string]struct{ path, setting, code, says string }{
		"on PATH":         {path: both, says: "12."},
		"by executable":   {path: onlyNode, setting: executable, says: "12."},
		"setting wins":    {path: both, setting: modules + "lighthouse", says: "13."},
		"not installed":   {path: onlyNode, code: "lighthouse_missing", says: "not installed"},
		"another package": {path: both, setting: modules + "puppeteer-core", code: "lighthouse_missing", says: "--lighthouse"},
		"no Node":         {path: t.TempDir(), setting: modules + "lighthouse", code: "node_missing", says: "not on PATH"},
		"unknown version": {
			path: both, setting: withManifest(`{"name": "lighthouse", "version": "11.7.1"}`),
			code: "lighthouse_missing", says: "only 12 and 13",
		},
		"Node too old": {
			path: both, setting: withManifest(`{"name": "lighthouse", "version": "13.0.0", "engines": {"node": ">=100.2"}}`),
			code: "node_missing", says: "needs Node >=100.2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("PATH", c.path)
			in, err := Find(t.Context(), c.setting)
			if c.code == "" {
				must(t, err)
				if !strings.HasPrefix(in.Version, c.says) {
					t.Errorf("found %s, want %s", in.Version, c.says)
				}
			} else if !farm.HasCode(err, c.code) || !strings.Contains(err.Error(), c.says) || !strings.Contains(farm.AsError(err).Hint, "npm install") {
				t.Errorf("got %v, want %s saying %q and how to install", err, c.code, c.says)
			}
		})
	}
}
