// Package sourcemap turns positions in a page's scripts into the files, lines and functions that their authors
// wrote. Lines and columns count from 0, and columns in UTF-16 units, as in V8 and in source maps.
//
//	Resolver --finds and fetches--> Map --Locate, Define--> Origin
//
// It reads the format itself, because it needs every mapping in order: to see that a map is stale, and to
// count bytes by package.
package sourcemap

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
)

// Limits on one map. That of a bundle of 10 MB has about half of each.
const (
	MaxBytes    = 64 << 20
	maxSegments = 4 << 20
	maxValues   = 1 << 20 // of its JSON
)

// Map is a parsed source map.
type Map struct {
	segments []segment // in order
	sources  []*source
	names    []string
	// size is about what it takes of memory.
	size int
}

// segment says where the generated code from a position on came from. source and name are -1 if it has none.
type segment struct{ line, column, source, sourceLine, sourceColumn, name int32 }

// document is a map as it is written.
type document struct {
	Version        int              `json:"version"`
	SourceRoot     string           `json:"sourceRoot"`
	Sources        []string         `json:"sources"`
	SourcesContent []jsontext.Value `json:"sourcesContent"`
	Names          []string         `json:"names"`
	Mappings       string           `json:"mappings"`
	IgnoreList     []int            `json:"ignoreList"`
	OldIgnoreList  []int            `json:"x_google_ignoreList"`
	Sections       []struct {
		Offset struct {
			Line   int32 `json:"line"`
			Column int32 `json:"column"`
		} `json:"offset"`
		Map document `json:"map"`
	} `json:"sections"`
}

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Parse reads a map or an index map. address is where it was found, against which its sources are relative.
func Parse(data []byte, address string) (*Map, error) {
	if data = plaintext.Decode(data); bytes.HasPrefix(data, []byte(")]}")) { // The format allows this guard against inclusion.
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	if jsonsize.Values(data, maxValues) > maxValues {
		return nil, fmt.Errorf("it has over %d names and sources", maxValues)
	}
	var d document
	if json.Unmarshal(data, &d, lenient) != nil || d.Version != 3 {
		return nil, errors.New("it is not a source map of version 3")
	}
	m := &Map{size: len(data)}
	if err := m.add(&d, 0, 0, address); err != nil {
		return nil, err
	}
	for i := range d.Sections {
		s := &d.Sections[i]
		if err := m.add(&s.Map, s.Offset.Line, s.Offset.Column, address); err != nil {
			return nil, err
		}
	}
	if len(m.segments) == 0 {
		return nil, errors.New("it has no mappings")
	}
	slices.SortStableFunc(m.segments, func(a, b segment) int { return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column)) })
	m.size += 24 * len(m.segments)
	return m, nil
}

var errMappings = errors.New("its mappings are malformed")

// add appends the mappings of a document whose code begins at a position.
func (m *Map) add(d *document, line, firstColumn int32, address string) error {
	firstSource, firstName := int32(len(m.sources)), int32(len(m.names))
	m.sources, m.names = append(m.sources, sourcesOf(d, address)...), append(m.names, d.Names...)
	var at [5]int64 // column, source, line and column there, name: each is written as a change of the last
	at[0] = int64(firstColumn)
	for text := range strings.SplitSeq(d.Mappings, ";") {
		for field := range strings.SplitSeq(text, ",") {
			n, err := addDeltas(&at, field)
			if n == 0 && err == nil {
				continue
			}
			outside := n > 1 && at[1] >= int64(len(d.Sources)) || n == 5 && at[4] >= int64(len(d.Names))
			if err != nil || n == 2 || n == 3 || outside || line < 0 || slices.Min(at[:]) < 0 || slices.Max(at[:]) > math.MaxInt32 {
				return errMappings
			}
			if len(m.segments) == maxSegments {
				return fmt.Errorf("it has over %d mappings", maxSegments)
			}
			s := segment{line, int32(at[0]), -1, int32(at[2]), int32(at[3]), -1}
			if n > 1 {
				s.source = firstSource + int32(at[1])
			}
			if n == 5 {
				s.name = firstName + int32(at[4])
			}
			m.segments = append(m.segments, s)
		}
		line, at[0] = line+1, 0
	}
	return nil
}

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// addDeltas adds a segment's numbers to at, and counts them. Each is written five bits to a digit, the lowest
// first, with the sign in the lowest bit of all and the sixth bit set where more follow.
func addDeltas(at *[5]int64, field string) (n int, err error) {
	var value, shift int64
	for i := range len(field) {
		digit := int64(strings.IndexByte(base64Digits, field[i]))
		if digit < 0 || shift > 30 || n == len(at) {
			return n, errMappings
		}
		value, shift = value|digit&31<<shift, shift+5
		if digit < 32 {
			at[n] += (value >> 1) * (1 - value&1*2)
			n, value, shift = n+1, 0, 0
		}
	}
	if shift > 0 {
		return n, errMappings
	}
	return n, nil
}

// before is the index of the last segment at or before a position, which may be on an earlier line, or -1.
func (m *Map) before(line, column int) int {
	i, _ := slices.BinarySearchFunc(m.segments, 0, func(s segment, _ int) int {
		return cmp.Or(cmp.Compare(int(s.line), line), cmp.Compare(int(s.column), column), -1)
	})
	return i - 1
}

// on reports whether the segment at an index leads from a line to a source.
func (m *Map) on(i, line int) bool {
	return i >= 0 && i < len(m.segments) && int(m.segments[i].line) == line && m.segments[i].source >= 0
}
