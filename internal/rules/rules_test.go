// Package rules holds the repository's own rules, as tests.
package rules

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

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
