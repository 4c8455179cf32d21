package sourcemap

import (
	"cmp"
	"regexp"
	"slices"
	"unicode/utf16"

	"slowlane/internal/clip"
)

// Script is a script of a page, with its map if it has a usable one.
type Script struct {
	URL string
	// Missing says why there is no map, as the end of a sentence that begins with the script's name.
	Missing string

	m *Map
	// text is the generated code, and lineStarts has the offset of each of its lines.
	text       []uint16
	lineStarts []int
}

// NewScript joins generated code with its map. A map that was made for other code is not used.
func NewScript(address string, code []byte, m *Map) *Script {
	s := &Script{URL: address, m: m, text: make([]uint16, 0, len(code)), lineStarts: []int{0}}
	for _, r := range string(code) {
		s.text = utf16.AppendRune(s.text, r)
		if r == '\n' {
			s.lineStarts = append(s.lineStarts, len(s.text))
		}
	}
	if s.isStale() {
		return &Script{URL: address, Missing: "has a source map of another build"}
	}
	return s
}

// HasMap reports whether positions in s can be translated.
func (s *Script) HasMap() bool { return s.m != nil }

func (s *Script) size() int {
	if s.m == nil {
		return 0
	}
	return s.m.size + 2*len(s.text)
}

// offset is a position's place in text, or -1 if its line is not that long.
func (s *Script) offset(line, column int) int {
	if line < 0 || column < 0 || line >= len(s.lineStarts) || s.lineStarts[line]+column > s.endOf(line) {
		return -1
	}
	return s.lineStarts[line] + column
}

func (s *Script) endOf(line int) int {
	if line+1 < len(s.lineStarts) {
		return s.lineStarts[line+1]
	}
	return len(s.text)
}

// isStale looks for a stretch in which mappings point into the middle of words, or past the end of lines. That
// may be a short one: all code before an edit still fits the old map.
func (s *Script) isStale() bool {
	const stretch, tolerated = 100, 15
	inWord := func(c uint16) bool { return c == '_' || c == '$' || c >= '0' && c <= '9' || c|32 >= 'a' && c|32 <= 'z' }
	segments := s.m.segments
	var misses []int
	for i, seg := range segments {
		at := s.offset(int(seg.line), int(seg.column))
		everyLetter := i > 0 && segments[i-1].column == seg.column-1 && segments[i-1].sourceColumn == seg.sourceColumn-1
		if seg.source >= 0 && (at < 0 || at > 0 && at < len(s.text) && inWord(s.text[at-1]) && inWord(s.text[at]) && !everyLetter) {
			misses = append(misses, i)
			if n := len(misses); n >= tolerated && i-misses[n-tolerated] < stretch {
				return true
			}
		}
	}
	return len(misses)*stretch >= len(segments)*tolerated
}

// Origin is a place in a source.
type Origin struct {
	File         string
	Line, Column int
	// Package is "" for the site's own code.
	Package string
	// Function is the named function that the place is in, or "", and DefinedAt is its line.
	Function  string
	DefinedAt int
}

func (s *Script) origin(i int, atStart bool) Origin {
	seg := s.m.segments[i]
	from := s.m.sources[seg.source]
	o := Origin{File: from.file, Line: int(seg.sourceLine), Column: int(seg.sourceColumn), Package: from.library}
	o.Function, o.DefinedAt = from.functionAt(o.Line, o.Column, atStart)
	o.Function = clip.End(o.Function, maxName)
	return o
}

// Locate translates the position of a statement or a call.
func (s *Script) Locate(line, column int) (o Origin, mapped bool) {
	if s.m == nil {
		return o, false
	}
	if i := s.m.before(line, column); s.m.on(i, line) {
		return s.origin(i, false), true
	}
	return o, false
}

// head is what stands between the start of a function and its parameters.
var head = regexp.MustCompile(`^(async ?)?(function ?\*? ?)?[\w$#]* ?[=:]? ?(async ?)?$`)

// maxHead bounds that, and the gap from there to the function's first mapping.
const maxHead = 60

// Define translates the position that V8 gives for a function, which is that of its parameters. An anonymous
// function counts as part of the named one around it.
func (s *Script) Define(line, column int) (o Origin, mapped bool) {
	at := -1
	if s.m != nil {
		at = s.offset(line, column)
	}
	if at < 0 {
		return o, false
	}
	i := s.m.before(line, column)
	if s.m.on(i, line) && int(s.m.segments[i].column) == column && s.m.on(i-1, line) && s.m.segments[i-1].name >= 0 && s.beginsFunction(i-1, column, at) {
		i-- // to its name
	}
	switch {
	case s.m.on(i, line) && s.beginsFunction(i, column, at):
		o = s.origin(i, true)
		if seg := s.m.segments[i]; seg.name >= 0 && int(seg.column) < column && s.m.sources[seg.source].lines() == nil {
			o.Function = clip.End(s.m.names[seg.name], maxName)
		}
		return o, true
	case s.m.on(i+1, line) && int(s.m.segments[i+1].column) < column+maxHead:
		return s.origin(i+1, false), true
	}
	return s.Locate(line, column)
}

// beginsFunction reports whether a segment is the head of the function whose parameters are at a column and an offset.
func (s *Script) beginsFunction(i, column, offset int) bool {
	gap := column - int(s.m.segments[i].column)
	return gap <= maxHead && head.MatchString(string(utf16.Decode(s.text[offset-gap:offset])))
}

// Stretch is a part of a script, by its offsets.
type Stretch struct {
	Start int `json:"startOffset"`
	End   int `json:"endOffset"`
}

// Share is how many characters of a script came from one package.
type Share struct{ All, Unused int }

// Shares counts the script by package, given its unused parts. Code that no mapping covers is left out.
func (s *Script) Shares(unused []Stretch) map[string]Share {
	shares := map[string]Share{}
	if s.m == nil {
		return shares
	}
	idle, reached := make([]bool, len(s.text)), 0
	for _, part := range slices.SortedFunc(slices.Values(unused), func(a, b Stretch) int { return cmp.Compare(a.Start, b.Start) }) {
		for reached = max(reached, part.Start); reached < min(part.End, len(idle)); reached++ {
			idle[reached] = true
		}
	}
	for i, seg := range s.m.segments {
		from := s.offset(int(seg.line), int(seg.column))
		if seg.source < 0 || from < 0 {
			continue
		}
		to := s.endOf(int(seg.line))
		if i+1 < len(s.m.segments) && s.m.segments[i+1].line == seg.line {
			to = min(to, from+int(s.m.segments[i+1].column-seg.column))
		}
		library := s.m.sources[seg.source].library
		share := shares[library]
		share.All += to - from
		for _, isIdle := range idle[from:to] {
			if isIdle {
				share.Unused++
			}
		}
		shares[library] = share
	}
	return shares
}
