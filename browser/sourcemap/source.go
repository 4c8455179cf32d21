package sourcemap

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"slowlane/internal/clip"
)

// maxName bounds a name or a path from a map, in characters.
const maxName = 120

// source is one original file.
type source struct {
	file string
	// library is its package, or "" for the site's own code.
	library string
	// lines is its text, or nil if the map lacks that.
	lines   func() []string
	defined sync.Map // of []definition, by line
}

// ignored is the package of a file that a map marks as not the site's, and that is in no other.
const ignored = "(ignore list)"

func sourcesOf(d *document, address string) []*source {
	all := make([]*source, len(d.Sources))
	base, _ := url.Parse(address)
	for i, name := range d.Sources {
		s := &source{file: fileOf(strings.TrimSuffix(d.SourceRoot, "/") + "/" + name), lines: func() []string { return nil }}
		whole := name
		if base != nil && !strings.Contains(name, ":") {
			whole = path.Join(path.Dir(base.Path), d.SourceRoot, strings.ReplaceAll(name, `\`, "/"))
			if path.Base(base.Path) == name { // A dev server's map names the file that it serves.
				s.file = fileOf(base.Path)
			}
		}
		s.library = PackageOf(whole)
		if strings.HasPrefix(s.file, "webpack/") {
			s.library = "webpack"
		}
		if i < len(d.SourcesContent) {
			content := d.SourcesContent[i]
			s.lines = sync.OnceValue(func() []string {
				var text string
				if json.Unmarshal(content, &text, lenient) != nil || text == "" {
					return nil
				}
				return strings.SplitN(text, "\n", maxValues)
			})
		}
		all[i] = s
	}
	for _, i := range slices.Concat(d.IgnoreList, d.OldIgnoreList) {
		if i >= 0 && i < len(all) {
			all[i].library = cmp.Or(all[i].library, ignored)
		}
	}
	return all
}

// leadIn is what bundlers put before a path within the project.
var leadIn = regexp.MustCompile(`^/?(webpack(-internal)?://(@[^/]*/)?[^/]*/|[a-z]+:/+)?(\.*/)*`)

// fileOf is a source's name as its authors know it.
func fileOf(name string) string {
	name, _, _ = strings.Cut(strings.ReplaceAll(name, `\`, "/"), "?")
	if at := strings.LastIndex(name, modules); at >= 0 {
		name = name[at:]
	}
	return clip.Middle(leadIn.ReplaceAllString(name, ""), maxName)
}

const modules = "node_modules/"

// PackageOf is the npm package that a path or a URL lies in, or "".
func PackageOf(name string) string {
	at := strings.LastIndex(name, modules)
	if at < 0 {
		return ""
	}
	name, _, _ = strings.Cut(name[at+len(modules):], "?")
	parts := strings.SplitN(strings.TrimPrefix(name, ".vite/deps/"), "/", 3)
	if strings.HasPrefix(parts[0], "@") && len(parts) > 1 {
		parts[0] += "/" + parts[1]
	}
	return clip.End(parts[0], maxName)
}
