package sourcemap

import (
	"archive/zip"
	"bytes"
	"io"
	"path"
	"strings"

	"github.com/go-json-experiment/json"

	"slowlane/farm"
	"slowlane/internal/plaintext"
)

// Supplied are the maps that a caller has given.
type Supplied []suppliedMap

type suppliedMap struct {
	// name is its path, and script that of the file that it says it is for.
	name, script string
	open         func() (io.ReadCloser, error)
}

// OpenSupplied takes files that are each a map, or a zip of maps.
func OpenSupplied(files []farm.UploadFile) (all Supplied, err error) {
	for _, f := range files {
		data := f.Base64
		if archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data))); err == nil {
			for _, entry := range archive.File {
				all = append(all, suppliedMap{name: entry.Name, open: entry.Open})
			}
			continue
		}
		var about struct {
			Version int    `json:"version"`
			File    string `json:"file"`
		}
		if json.Unmarshal(plaintext.Decode(data), &about, lenient) != nil || about.Version != 3 {
			return nil, farm.Invalid("source_maps: %.100q is neither a source map nor a zip", f.Name).WithHint("Give the .map files of the build that the site serves.")
		}
		all = append(all, suppliedMap{f.Name, about.File, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }})
	}
	return all, nil
}

// mapOf picks the map for the script at a path, which refers to another. Of several with the right name, the one
// whose directories match furthest wins. It is nil if there is none.
func (s Supplied) mapOf(script, referred string) (open func() (io.ReadCloser, error)) {
	best := 0
	for _, m := range s {
		fit := max(sharedEnd(m.name, script+".map"), sharedEnd(m.script, script))
		if path.Ext(referred) == ".map" {
			fit = max(fit, sharedEnd(m.name, referred))
		}
		if fit > best {
			best, open = fit, m.open
		}
	}
	return open
}

// sharedEnd counts the last parts that two paths have in common.
func sharedEnd(a, b string) (n int) {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for n < min(len(x), len(y)) && x[len(x)-1-n] == y[len(y)-1-n] && x[len(x)-1-n] != "" {
		n++
	}
	return n
}
