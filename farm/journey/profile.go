package journey

import (
	"fmt"
	"strings"
)

// Profile says where the main thread's time went, in the names of the site's sources.
type Profile struct {
	Functions     []Function     `json:"functions,omitzero" doc:"The costliest first; at most 5"`
	Packages      []Package      `json:"packages,omitempty" doc:"Those that took longest or are least used"`
	ForcedLayouts []ForcedLayout `json:"forced_layouts,omitempty" doc:"The costliest first; at most 3"`
	Rendering     []Rendering    `json:"rendering,omitempty" doc:"The largest style and layout costs; at most 3"`
	Notes         []string       `json:"profile_notes,omitempty" doc:"What the profile lacks, such as a source map"`
}

// Place is a function, or a line in one.
type Place struct {
	Name string `json:"name"`
	File string `json:"file" doc:"The original file, or without a source map the script's URL"`
	Line int    `json:"line" doc:"From 1"`
	// Column is set only where there is no map.
	Column int `json:"column,omitempty" doc:"From 1; only for a position in generated code"`
}

func (p Place) String() string {
	if p.Column > 0 {
		return fmt.Sprintf("%s (%s:%d:%d)", p.Name, p.File, p.Line, p.Column)
	}
	return fmt.Sprintf("%s (%s:%d)", p.Name, p.File, p.Line)
}

// Function is a function's part in the slow work. Its line is that of its definition.
type Function struct {
	Place
	SelfMS  float64      `json:"self_ms" doc:"In itself, and in the built-ins and libraries that it calls"`
	TotalMS float64      `json:"total_ms" doc:"With all else that it calls"`
	HotLine int          `json:"hot_line,omitempty" doc:"Its costliest line"`
	Package string       `json:"package,omitempty" doc:"Set for a library's function, which no code of the site called"`
	Library *LibraryCall `json:"library,omitempty" doc:"The call that takes much of self_ms"`
	Step    string       `json:"step,omitempty" doc:"The step in which it cost most; absent for the load"`
}

func (f Function) String() string {
	parts := []string{fmt.Sprintf("%.0f ms %s", f.SelfMS, f.Place)}
	if f.HotLine > 0 && f.HotLine != f.Line {
		parts = append(parts, fmt.Sprint("most at line ", f.HotLine))
	}
	if l := f.Library; l != nil {
		parts = append(parts, fmt.Sprintf("%.0f ms of it in %s of %s", l.MS, l.Name, l.Package))
	}
	if f.TotalMS >= 1.2*f.SelfMS {
		parts = append(parts, fmt.Sprintf("%.0f ms with its calls", f.TotalMS))
	}
	return strings.Join(parts, ", ")
}

// LibraryCall is the function by which the site's code entered a library.
type LibraryCall struct {
	Place
	Package string  `json:"package"`
	MS      float64 `json:"ms"`
}

// OwnCode is the Package.Name of all that belongs to no package.
const OwnCode = "(own code)"

// Package is an npm package, another site's scripts, or OwnCode.
type Package struct {
	Name     string  `json:"name"`
	SelfMS   float64 `json:"self_ms"`
	SizeKB   float64 `json:"size_kb,omitempty" doc:"Its part of the scripts that have unused code, unpacked"`
	UnusedKB float64 `json:"unused_kb,omitempty" doc:"Its functions that the load never called"`
}

func (p Package) String() string {
	text := fmt.Sprintf("%s %.0f ms", p.Name, p.SelfMS)
	if p.UnusedKB > 0 {
		text += fmt.Sprintf(", %.0f of %.0f KB unused", p.UnusedKB, p.SizeKB)
	}
	return text
}

// ForcedLayout is a line that made the browser lay the page out before its time.
type ForcedLayout struct {
	Place
	Count   int     `json:"count"`
	TotalMS float64 `json:"total_ms" doc:"With the styles that each had to work out first"`
}

func (f ForcedLayout) String() string {
	return fmt.Sprintf("%.0f ms of layout forced by %s, %dx", f.TotalMS, f.Place, f.Count)
}

// Rendering is one recalculation of styles, or one layout.
type Rendering struct {
	Kind     string  `json:"kind" enum:"style,layout"`
	MS       float64 `json:"ms"`
	Elements int     `json:"elements" doc:"The elements restyled, or the boxes that had changed"`
	Step     string  `json:"step,omitempty" doc:"Absent for the load"`
}

func (r Rendering) String() string {
	return fmt.Sprintf("%.0f ms of %s for %d elements", r.MS, r.Kind, r.Elements)
}
