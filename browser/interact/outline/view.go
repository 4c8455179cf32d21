package outline

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"slowlane/internal/clip"
)

// Outline is a page's items as lines, in document order.
type Outline []Line

// Line is an item and its place.
type Line struct {
	*Item
	parent int // -1 at the top
	depth  int
	end    int // the index after its last descendant
}

// Flatten lists items and their descendants.
func Flatten(items []*Item) Outline {
	var o Outline
	var add func(items []*Item, parent, depth int)
	add = func(items []*Item, parent, depth int) {
		for _, it := range items {
			i := len(o)
			o = append(o, Line{Item: it, parent: parent, depth: depth})
			add(it.Children, i, depth+1)
			o[i].end = len(o)
		}
	}
	add(items, -1, 0)
	return o
}

// Format says how lines are written.
type Format struct {
	// Ref returns a node's ref. It is called only for lines that are shown.
	Ref func(Node) string
	// Budget bounds the bytes of all lines, and Width those of one name or value.
	Budget, Width int
}

// All writes every line that fits the budget, in order.
func (o Outline) All(f Format) string {
	p := o.pick(f)
	for i := range o {
		p.add(i)
	}
	return p.write("narrow with target or query")
}

// View writes what is on screen, then what follows it, then what precedes it,
// as far as the budget goes.
func (o Outline) View(f Format) string {
	p := o.pick(f)
	// The longest stretch on screen is the content; the rest are fixed bars.
	start, longest, run := 0, 0, 0
	for i, l := range o {
		if !l.OnScreen {
			run = 0
			continue
		}
		run++
		if run > longest {
			start, longest = i, run
		}
		p.add(i)
	}
	for i := range o {
		p.add((start + i) % len(o))
	}
	return p.write("find them with query")
}

// maxContext bounds the lines shown for the sake of one match.
const maxContext = 12

// Find writes the lines that contain a term of the query, each with what it
// holds and with the small row or list item that it belongs to.
func (o Outline) Find(query string, f Format) (text string, found bool) {
	p := o.pick(f)
	p.terms = Terms(query)
	var hits []int
	for i, l := range o {
		if matchAt(l.Role+` "`+l.Name+`" `+l.Value, p.terms) >= 0 {
			hits = append(hits, i)
			p.add(i)
		}
	}
	if len(hits) == 0 {
		return fmt.Sprintf("none of %d lines matches %q", len(o), query), false
	}
	omitted := len(p.omitted)
	for _, i := range hits {
		from, to := i, min(o[i].end, i+maxContext)
		if parent := o[i].parent; parent >= 0 && kindOf(o[parent].Role) == kindItem && o[parent].end-parent <= maxContext {
			from, to = parent, o[parent].end
		}
		// A heading or a term is usually looked up for the text after it.
		if (o[i].Role == "heading" || isText(o[i].Item)) && to == o[i].end && to < len(o) && isText(o[to].Item) {
			to++
		}
		for j := from; j < to && omitted == 0; j++ {
			p.add(j)
		}
	}
	return p.write("narrow the query"), true
}

// Named returns the lines of a role that have exactly this name.
func (o Outline) Named(role, name string) []Line {
	var found []Line
	for _, l := range o {
		if l.Role == role && l.Name == squeeze(name) {
			found = append(found, l)
		}
	}
	return found
}

// maxRemoved bounds the removed lines that a diff spells out.
const maxRemoved = 3

// Diff writes the lines that are new or changed since old, then those that
// are gone. It is empty when nothing changed.
func (o Outline) Diff(old Outline, f Format) string {
	type identity struct {
		node    Node
		content string
	}
	identify := func(l Line) identity {
		if !l.hasRef() {
			// Text that was rendered again has not changed for the reader.
			return identity{content: l.Role + "\x00" + l.Name}
		}
		return identity{l.Node, strings.Join(append([]string{l.Role, l.Name, l.Value}, l.States...), "\x00")}
	}
	left := make(map[identity]int, len(old))
	for _, l := range old {
		left[identify(l)]++
	}
	p := o.pick(f)
	p.bare = true
	changed := map[Node]bool{}
	for i, l := range o {
		if id := identify(l); left[id] > 0 {
			left[id]--
		} else {
			changed[l.Node] = true
			p.add(i)
		}
	}
	var parts []string
	if len(changed) > 0 {
		parts = append(parts, "changed:", p.write("find them with query"))
	}
	removed, shownUntil := 0, 0
	var examples []string
	for i, l := range old {
		if id := identify(l); left[id] > 0 && !changed[l.Node] {
			left[id]--
			removed++
			if i >= shownUntil && len(examples) < maxRemoved {
				examples, shownUntil = append(examples, l.Label(40)), l.end
			}
		}
	}
	if more := removed - len(examples); more > 0 {
		examples = append(examples, fmt.Sprintf("%d more", more))
	}
	if removed > 0 {
		parts = append(parts, "removed: "+strings.Join(examples, ", "))
	}
	return strings.Join(parts, "\n")
}

// picker gathers lines until the budget is spent.
type picker struct {
	Format
	lines   Outline
	terms   []string
	bare    bool // leave out the ancestors that do not tell lines apart
	picked  map[int]bool
	omitted map[int]bool
}

func (o Outline) pick(f Format) *picker {
	return &picker{Format: f, lines: o, picked: map[int]bool{}, omitted: map[int]bool{}}
}

// add picks a line and the ancestors that place it, if they all fit. Once one
// has not, none does, so that what is shown has no holes.
func (p *picker) add(i int) {
	if p.picked[i] {
		return
	}
	if len(p.omitted) > 0 {
		p.omitted[i] = true
		return
	}
	wanted := []int{i}
	for a := p.lines[i].parent; a >= 0 && !p.picked[a]; a = p.lines[a].parent {
		// Among a few lines, "main" or "table" alone says nothing.
		up := p.lines[a]
		if sparse := p.bare || p.terms != nil; !sparse || up.Role == "iframe" || up.Name != "" && !up.control {
			wanted = append(wanted, a)
		}
	}
	for _, w := range wanted {
		// Refs are given out only when the lines are written.
		p.Budget -= 2*p.lines[w].depth + len(p.text(p.lines[w], "e000000")) + 1
	}
	if p.Budget < 0 {
		p.omitted[i] = true
		return
	}
	for _, w := range wanted {
		p.picked[w] = true
	}
}

func (p *picker) write(advice string) string {
	var out []string
	var open []int // the ends of the shown ancestors
	for i, l := range p.lines {
		if !p.picked[i] {
			continue
		}
		for len(open) > 0 && open[len(open)-1] <= i {
			open = open[:len(open)-1]
		}
		ref := ""
		// Text has no ref unless it was asked for: then it may be a drop zone.
		if l.Node.Backend != 0 && (l.hasRef() || matchAt(l.Name, p.terms) >= 0) {
			ref = p.Ref(l.Node)
		}
		out = append(out, strings.Repeat("  ", len(open))+p.text(l, ref))
		open = append(open, l.end)
	}
	if len(p.omitted) > 0 {
		out = append(out, fmt.Sprintf("… %d more lines; %s", len(p.omitted), advice))
	}
	return strings.Join(out, "\n")
}

func (p *picker) text(l Line, ref string) string {
	s := "- " + l.Role
	if l.Name != "" {
		s += " " + quote(p.excerpt(l.Name))
	}
	if ref != "" {
		s += " [ref=" + ref + "]"
	}
	for _, state := range l.States {
		s += " [" + state + "]"
	}
	if l.Value != "" {
		s += ": " + p.excerpt(l.Value)
	}
	return s
}

// excerpt cuts s to the width, keeping a match in sight.
func (p *picker) excerpt(s string) string {
	if at := matchAt(s, p.terms); len(s) > p.Width && at > p.Width/2 {
		from := max(0, min(at-p.Width/4, len(s)-p.Width))
		return "…" + clip.Bytes(strings.ToValidUTF8(s[from:], ""), p.Width)
	}
	return clip.Bytes(s, p.Width)
}

func (it *Item) hasRef() bool { return !isText(it) && (it.control || kindOf(it.Role) != kindItem) }

// TakesPointer reports whether the item is something to press, drag, draw on or drop on.
func (it *Item) TakesPointer() bool { return it.control || it.Role == "canvas" }

// Label is an item's role and name, the name cut to width bytes.
func (it *Item) Label(width int) string {
	if it.Name == "" {
		return it.Role
	}
	return it.Role + " " + quote(clip.Bytes(it.Name, width))
}

// Terms splits a query at "|" into lower-case terms.
func Terms(query string) []string {
	terms := strings.Split(strings.ToLower(query), "|")
	for i, t := range terms {
		terms[i] = squeeze(t)
	}
	return slices.DeleteFunc(terms, func(t string) bool { return t == "" })
}

// Matches reports whether s contains one of the terms, in any case.
func Matches(s string, terms []string) bool { return matchAt(s, terms) >= 0 }

func matchAt(s string, terms []string) int {
	if len(terms) == 0 {
		return -1
	}
	s = strings.ToLower(s)
	for _, t := range terms {
		if at := strings.Index(s, t); at >= 0 {
			return at
		}
	}
	return -1
}

// OneLine makes page text safe to show on one line of at most n bytes.
func OneLine(s string, n int) string { return clip.Bytes(squeeze(s), n) }

// squeeze turns each run of spaces and control characters into one space, so
// that a page cannot start a line of its own. Zero-width spaces go, as nobody can type them.
func squeeze(s string) string {
	return strings.Join(strings.FieldsFunc(strings.ReplaceAll(s, "\u200b", ""), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

func quote(s string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(s, `\`, `\\`), `"`, `\"`) + `"`
}
