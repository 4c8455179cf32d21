// Package outline turns Chrome's accessibility tree into the lines of a
// snapshot, and chooses which of them to show. It never talks to Chrome.
//
// Wrappers that mean nothing are left out, text is joined into lines, and a row of plain cells is one line.
// An element without a role is a clickable going by its listeners and its cursor, and so is each item of a
// list that has one listener for all.
package outline

import (
	"fmt"
	"slices"
	"strings"
)

// AXNode holds the fields of Accessibility.AXNode that a snapshot needs. The
// protocol's own type also decodes every source of every name, which is most
// of a large page's tree.
type AXNode struct {
	ID             string       `json:"nodeId"`
	Backend        int64        `json:"backendDOMNodeId"`
	Ignored        bool         `json:"ignored"`
	IgnoredReasons []axProperty `json:"ignoredReasons"`
	Role           axString     `json:"role"`
	Name           axString     `json:"name"`
	Value          axValue      `json:"value"`
	Properties     []axProperty `json:"properties"`
	ChildIDs       []string     `json:"childIds"`
}

type axString struct {
	Value string `json:"value"`
}

type axValue struct {
	Value   any `json:"value"`
	Related []struct {
		Backend int64 `json:"backendDOMNodeId"`
	} `json:"relatedNodes"`
}

type axProperty struct {
	Name  string  `json:"name"`
	Value axValue `json:"value"`
}

func (v axValue) String() string {
	if v.Value == nil {
		return ""
	}
	return fmt.Sprint(v.Value)
}

func (n *AXNode) property(name string) string {
	for _, p := range n.Properties {
		if p.Name == name {
			return p.Value.String()
		}
	}
	return ""
}

// hidden tells a node that nobody can reach from one that merely means nothing.
func (n *AXNode) hidden() bool {
	return slices.ContainsFunc(n.IgnoredReasons, func(p axProperty) bool {
		switch p.Name {
		case "notRendered", "notVisible", "inertElement", "inertSubtree", "ariaHiddenSubtree", "activeModalDialog", "activeAriaModalDialog":
			return true
		}
		return false
	})
}

// Styles are the computed styles to ask of DOMSnapshot.captureSnapshot.
func Styles() []string { return []string{"display", "cursor", "visibility"} }

// DOMSnapshot holds the fields of DOMSnapshot.captureSnapshot's result that a
// snapshot needs.
type DOMSnapshot struct {
	Strings   []string      `json:"strings"`
	Documents []domDocument `json:"documents"`
}

type domDocument struct {
	FrameID int     `json:"frameId"`
	ScrollX float64 `json:"scrollOffsetX"`
	ScrollY float64 `json:"scrollOffsetY"`
	Nodes   struct {
		Parent     []int   `json:"parentIndex"`
		Name       []int   `json:"nodeName"`
		Backend    []int64 `json:"backendNodeId"`
		Attributes [][]int `json:"attributes"`
		Clickable  struct {
			Index []int `json:"index"`
		} `json:"isClickable"`
	} `json:"nodes"`
	Layout struct {
		Node   []int       `json:"nodeIndex"`
		Styles [][]int     `json:"styles"`
		Bounds [][]float64 `json:"bounds"`
	} `json:"layout"`
}

// DOM is what the accessibility tree leaves out about one document: what
// reacts to a click, where text breaks, and what is on screen.
type DOM struct {
	nodes []domNode // in document order
	byID  map[int64]*domNode
}

type domNode struct {
	id                               int64
	parent                           *domNode
	tag, inputType, hint             string
	block, pointer, listens, visible bool
	onScreen                         bool
	// grips is set for what can be dragged or swiped, and catches for what takes a drop.
	grips, catches bool
	isItem         bool // of a list that has one listener for all
	class, cursor  string
	children       []*domNode // the elements
	size           int        // of its subtree, in nodes
	hides, hidden  bool       // it, or an ancestor, is inert or aria-hidden
}

// Document returns the facts about a frame's document, or nil if s has none.
func (s *DOMSnapshot) Document(frameID string, listeners []Listener) *DOM {
	i := slices.IndexFunc(s.Documents, func(d domDocument) bool { return s.text(d.FrameID) == frameID })
	if i < 0 {
		return nil
	}
	doc := &s.Documents[i]
	d := &DOM{nodes: make([]domNode, len(doc.Nodes.Backend)), byID: make(map[int64]*domNode, len(doc.Nodes.Backend))}
	for i, id := range doc.Nodes.Backend {
		n := &d.nodes[i]
		n.id, n.tag = id, s.text(doc.Nodes.Name[i])
		if p := doc.Nodes.Parent[i]; p >= 0 {
			n.parent = &d.nodes[p]
			if !strings.HasPrefix(n.tag, "#") && !strings.HasPrefix(n.tag, "::") {
				n.parent.children = append(n.parent.children, n)
			}
			n.hidden = n.parent.hides || n.parent.hidden
		}
		s.readAttributes(n, doc.Nodes.Attributes[i])
		d.byID[id] = n
	}
	for _, i := range doc.Nodes.Clickable.Index {
		d.nodes[i].listens = true
	}
	for row, i := range doc.Layout.Node {
		// The first box is the document's own, which has the viewport's size.
		n, box, view := &d.nodes[i], doc.Layout.Bounds[row], doc.Layout.Bounds[0]
		x, y := box[0]-doc.ScrollX, box[1]-doc.ScrollY
		n.onScreen = n.onScreen || x < view[2] && y < view[3] && x+box[2] > 0 && y+box[3] > 0
		if style := doc.Layout.Styles[row]; len(style) == len(Styles()) && n.tag != "#text" {
			n.block = s.text(style[0]) != "inline"
			n.pointer = s.text(style[1]) == "pointer"
			n.cursor = s.text(style[1])
			n.visible = s.text(style[2]) == "visible" && box[2] > 0 && box[3] > 0
		}
	}
	d.findHandles(listeners)
	return d
}

func (s *DOMSnapshot) text(i int) string {
	if i < 0 || i >= len(s.Strings) {
		return ""
	}
	return s.Strings[i]
}

func (s *DOMSnapshot) readAttributes(n *domNode, pairs []int) {
	for pair := range slices.Chunk(pairs, 2) {
		switch value := s.text(pair[1]); s.text(pair[0]) {
		case "type":
			n.inputType = strings.ToLower(value)
		case "draggable":
			n.grips = n.grips || value == "true"
		case "aria-hidden":
			n.hides = n.hides || value == "true"
		case "inert":
			n.hides = true
		case "id":
			n.hint = "#" + value
		case "class":
			n.class, _, _ = strings.Cut(strings.TrimSpace(value), " ")
			n.catches = n.catches || dropZoneName.MatchString(value)
			if n.hint == "" && value != "" {
				n.hint = "." + strings.Join(strings.Fields(value), ".")
			}
		}
	}
}

func (d *DOM) node(id int64) *domNode {
	if d == nil {
		return nil
	}
	return d.byID[id]
}

// invitesClick reports whether the pointer cursor starts at n.
func (n *domNode) invitesClick() bool {
	for p := n.parent; n.pointer && p != nil; p = p.parent {
		if p.visible || p.pointer {
			return !p.pointer
		}
	}
	return n.pointer
}

func (n *domNode) clickable() bool {
	if n == nil || !n.visible || n.hidden || n.tag == "HTML" || n.tag == "BODY" || strings.HasPrefix(n.tag, "::") {
		return false
	}
	return n.listens || n.isItem || n.grips || n.catches || n.invitesClick()
}

// native reports whether n would be in the accessibility tree if it could be used.
func (n *domNode) native() bool {
	return slices.Contains([]string{"A", "BUTTON", "INPUT", "SELECT", "TEXTAREA"}, n.tag)
}

func (n *domNode) within(ancestor *domNode) bool {
	for ; n != nil; n = n.parent {
		if n == ancestor {
			return true
		}
	}
	return false
}

// blockID names the element whose line of text n belongs to.
func (n *domNode) blockID() int64 {
	for n.parent != nil && !n.block {
		n = n.parent
	}
	return n.id
}
