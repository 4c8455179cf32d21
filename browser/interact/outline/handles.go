package outline

import (
	"regexp"
	"slices"
)

// Listener holds the fields of DOMDebugger.EventListener that a snapshot needs.
type Listener struct {
	Type    string `json:"type"`
	Backend int64  `json:"backendNodeId"`
}

const (
	// rootTypes is the number of kinds of events from which a node is the root of a framework, which listens for all.
	rootTypes = 20
	// maxHandle is the size of the largest element that becomes one line because it can be dragged or dropped on.
	maxHandle = 40
	// listDepth is how far below its listener a list is looked for, as in div > table > tbody.
	listDepth = 3
)

// dropZoneName finds the drop zones of frameworks that listen at their root.
var dropZoneName = regexp.MustCompile(`(?i)(^|[\s_-])(drop-?_?(zone|area|target)|droppable)($|\s)`)

// findHandles works out what can be pressed, dragged or dropped on, beyond what has a click listener of its own.
func (d *DOM) findHandles(listeners []Listener) {
	types := map[int64][]string{}
	for _, l := range listeners {
		if !slices.Contains(types[l.Backend], l.Type) {
			types[l.Backend] = append(types[l.Backend], l.Type)
		}
	}
	for i := range slices.Backward(d.nodes) {
		if n := &d.nodes[i]; n.parent != nil {
			n.parent.size += n.size + 1
		}
	}
	for i := range d.nodes {
		n := &d.nodes[i]
		hears := func(kinds ...string) bool {
			return len(types[n.id]) < rootTypes && slices.ContainsFunc(kinds, func(kind string) bool { return slices.Contains(types[n.id], kind) })
		}
		if n.parent == nil || n.tag == "HTML" || n.tag == "BODY" || n.native() || len(types[n.id]) >= rootTypes {
			continue
		}
		grabCursor := (n.cursor == "grab" || n.cursor == "move") && n.parent.cursor != n.cursor
		grips, small := hears("pointerdown", "touchstart", "dragstart") || grabCursor, n.size <= maxHandle
		n.catches = n.catches || hears("drop")
		var items []*domNode
		if n.listens || grips {
			items = n.items(listDepth)
		}
		for _, item := range items {
			item.isItem = item.size <= maxHandle
		}
		n.grips, n.catches = n.grips || grips && small && len(items) == 0, n.catches && (small || len(items) > 0)
	}
}

// items returns what a listener on n is likely to tell apart: list items, rows, or several children that are alike.
func (n *domNode) items(depth int) (items []*domNode) {
	shown := slices.DeleteFunc(slices.Clone(n.children), func(c *domNode) bool { return !c.visible })
	if len(shown) == 0 || depth == 0 {
		return nil
	}
	first := shown[0]
	alike := first.tag != "P" && !slices.ContainsFunc(shown, func(c *domNode) bool { return c.tag != first.tag || c.class != first.class })
	if first.tag == "LI" || first.tag == "TR" && n.tag != "THEAD" || alike && (len(shown) > 2 || len(shown) == 2 && first.class != "") && n.tag != "TR" {
		return shown
	}
	for _, c := range shown {
		if len(shown) == 1 || slices.Contains([]string{"UL", "OL", "TABLE", "TBODY"}, c.tag) {
			items = append(items, c.items(depth-1)...)
		}
	}
	return items
}
