package outline

import (
	"slices"
	"strconv"
	"strings"

	"slowlane/internal/clip"
	"slowlane/internal/redact"
)

// Node names one DOM node of one document.
type Node struct {
	Document string // unique to a frame and the document loaded in it
	Backend  int64
}

// Item is one element of a snapshot.
type Item struct {
	Role, Name, Value string
	States            []string
	Node              Node // for text, the block that holds it
	Children          []*Item
	OnScreen          bool

	control bool // a user can act on it
}

// Source is one document as Chrome described it.
type Source struct {
	Document string
	// Nodes hold whole subtrees, each with its root first.
	Nodes []*AXNode
	// DOM may be nil. Then no element without a role counts as clickable.
	DOM *DOM
	// Root, if not 0, narrows the outline to this node and what it holds.
	Root int64
	// Frame returns the content of an iframe element.
	Frame func(backend int64) []*Item
}

// Roles that snapshots give to what has none.
const (
	roleText      = "text"
	roleClickable = "clickable"
	roleDropZone  = "dropzone"
)

const maxOptions = 25

type kind int

const (
	kindWrapper kind = iota // stands for its children
	kindInline              // a wrapper that does not break a line of text
	kindControl
	kindLabel  // named by its content
	kindRegion // kept, with a ref for narrowing to it
	kindItem   // kept when it holds several lines together
)

func kindOf(role string) kind {
	switch role {
	case "button", "link", "textbox", "searchbox", "checkbox", "radio", "switch", "combobox", "listbox", "option",
		"slider", "spinbutton", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "treeitem":
		return kindControl
	case "heading", "image", "canvas", "video", "audio", "progressbar", "meter", "alert", "status", "tooltip":
		return kindLabel
	case "main", "navigation", "dialog", "alertdialog", "table", "grid", "treegrid", "tree", "menu", "tabpanel", "iframe":
		return kindRegion
	case "listitem", "row", "article":
		return kindItem
	case "code", "emphasis", "strong", "mark", "subscript", "superscript", "time", "insertion", "deletion", "Abbr":
		return kindInline
	}
	return kindWrapper
}

// roleOf maps Chrome's internal roles to the ARIA role that behaves alike.
func roleOf(n *AXNode) string {
	switch role := n.Role.Value; role {
	case "DisclosureTriangle", "DisclosureTriangleGrouped":
		return "button"
	case "Date", "DateTime", "InputTime", "ColorWell":
		return "textbox"
	case "Iframe", "IframePresentational":
		return "iframe"
	case "Canvas", "Video", "Audio":
		return strings.ToLower(role)
	case "doc-noteref", "doc-backlink", "doc-biblioref", "doc-glossref":
		return "link"
	default:
		if n.property("editable") == "richtext" && n.property("focusable") == "true" && kindOf(role) != kindControl && role != "RootWebArea" {
			return "textbox"
		}
		return role
	}
}

type builder struct {
	Source
	byID      map[string]*AXNode
	byBackend map[int64]*AXNode
	labels    map[int64]bool // elements whose text is some control's name
}

// Build returns the outline of a document.
func Build(src Source) []*Item {
	b := builder{src, map[string]*AXNode{}, map[int64]*AXNode{}, map[int64]bool{}}
	isChild := map[string]bool{}
	for _, n := range src.Nodes {
		b.byID[n.ID], b.byBackend[n.Backend] = n, n
		for _, id := range n.ChildIDs {
			isChild[id] = true
		}
		for _, p := range n.Properties {
			if p.Name == "labelledby" && len(p.Value.Related) > 0 {
				b.labels[p.Value.Related[0].Backend] = true
			}
		}
	}
	b.adoptMissing()
	if root := b.byBackend[src.Root]; src.Root != 0 && root != nil {
		return tidy(b.walk(nil, root, root.Backend))
	}
	var items []*Item
	for _, n := range src.Nodes {
		if !isChild[n.ID] && (src.Root == 0 || src.DOM == nil) {
			items = b.walk(items, n, n.Backend)
		}
	}
	return tidy(items)
}

// adoptMissing adds the clickable elements, and the root, that Chrome left out
// of the tree because they mean nothing to a screen reader.
func (b *builder) adoptMissing() {
	if b.DOM == nil {
		return
	}
	for i := range b.DOM.nodes {
		el := &b.DOM.nodes[i]
		if b.byBackend[el.id] != nil || !el.clickable() && el.id != b.Root {
			continue
		}
		var parent *AXNode
		for p := el.parent; p != nil && parent == nil; p = p.parent {
			parent = b.byBackend[p.id]
		}
		if parent == nil || parent.hidden() {
			continue
		}
		n := &AXNode{ID: "dom" + strconv.FormatInt(el.id, 10), Backend: el.id, Ignored: true}
		var rest []string
		for _, id := range parent.ChildIDs {
			if child := b.byID[id]; child != nil && b.DOM.node(child.Backend).within(el) {
				if n.ChildIDs = append(n.ChildIDs, id); len(n.ChildIDs) > 1 {
					continue
				}
				id = n.ID
			}
			rest = append(rest, id)
		}
		if len(n.ChildIDs) == 0 {
			rest = append(rest, n.ID)
		}
		parent.ChildIDs, b.byID[n.ID], b.byBackend[el.id] = rest, n, n
	}
}

// walk appends the items that n stands for. block is the nearest ancestor that
// breaks lines, as far as the accessibility tree tells.
func (b *builder) walk(out []*Item, n *AXNode, block int64) []*Item {
	role, el := roleOf(n), b.DOM.node(n.Backend)
	switch role {
	case "InlineTextBox", "ListMarker":
		return out
	case "StaticText", "LineBreak":
		return b.text(out, n, el, block)
	}
	kind := kindOf(role)
	if kind != kindInline && !n.Ignored {
		block = n.Backend
	}
	isLabel := role == "LabelText" && b.labels[n.Backend] || n.Ignored && el != nil && el.tag == "LABEL"
	clickable := kind != kindControl && !isLabel && !n.hidden() && el.clickable() && (!n.Ignored || !el.native())
	named := !n.Ignored && n.Name.Value != "" && namesGroup(role)
	if kind <= kindInline && !clickable && !named && !isLabel {
		return b.children(out, n, block)
	}
	it := &Item{Role: role, Name: squeeze(n.Name.Value), Node: Node{b.Document, n.Backend}, OnScreen: el == nil || el.onScreen, control: kind == kindControl}
	if role == "iframe" {
		it.Children = b.Frame(n.Backend)
		if !it.OnScreen {
			each(it.Children, func(c *Item) { c.OnScreen = false })
		}
		return append(out, it)
	}
	it.Children = tidy(b.children(nil, n, block))
	if isLabel {
		return append(out, slices.DeleteFunc(it.Children, isText)...)
	}
	b.describe(it, n, el)
	// A listener on something that holds controls is nearly always delegation.
	clickable = clickable && (!holdsControl(it.Children) || el.catches || (el.invitesClick() || el.grips || el.isItem) && slices.ContainsFunc(it.Children, isPassive))
	return append(out, shape(it, kind, clickable, named, el)...)
}

func namesGroup(role string) bool {
	switch role {
	case "region", "group", "radiogroup", "form", "search", "list", "tablist", "toolbar", "menubar", "figure", "complementary":
		return true
	}
	return false
}

func (b *builder) children(out []*Item, n *AXNode, block int64) []*Item {
	for _, id := range n.ChildIDs {
		if child := b.byID[id]; child != nil {
			out = b.walk(out, child, block)
		}
	}
	return out
}

// text adds a text node to the line that it continues, or starts one.
func (b *builder) text(out []*Item, n *AXNode, el *domNode, block int64) []*Item {
	if n.Ignored {
		return out
	}
	if el != nil {
		block = el.blockID()
	}
	node, onScreen := Node{b.Document, block}, b.DOM == nil || el != nil && el.onScreen
	if len(out) > 0 {
		if last := out[len(out)-1]; isText(last) && last.Node == node {
			// What follows would be cut when shown, and joining it is quadratic.
			if len(last.Name) < maxJoined {
				last.Name += n.Name.Value
			}
			last.OnScreen = last.OnScreen || onScreen
			return out
		}
	}
	return append(out, &Item{Role: roleText, Name: n.Name.Value, Node: node, OnScreen: onScreen})
}

const maxJoined = 20_000

// describe adds a node's value and states.
func (b *builder) describe(it *Item, n *AXNode, el *domNode) {
	it.Value = squeeze(n.Value.String())
	if level := n.property("level"); it.Role == "heading" && level != "" {
		it.States = append(it.States, "level="+level)
	}
	if el != nil && el.tag == "INPUT" && slices.Contains([]string{"password", "file", "date", "time", "datetime-local", "month", "week", "color"}, el.inputType) {
		it.States = append(it.States, "type="+el.inputType)
	}
	for _, p := range n.Properties {
		switch value := p.Value.String(); p.Name {
		case "checked", "pressed", "selected", "expanded", "disabled", "required", "invalid", "readonly":
			if value == "mixed" {
				it.States = append(it.States, p.Name+"=mixed")
			} else if value != "false" {
				it.States = append(it.States, p.Name)
			}
		case "url":
			if it.Role == "link" && it.Name == "" {
				it.States = append(it.States, "url="+OneLine(redact.Text(value), 100))
			}
		}
	}
	if len(n.ChildIDs) == 0 || it.Role != "combobox" {
		return
	}
	if popup := b.byID[n.ChildIDs[len(n.ChildIDs)-1]]; popup != nil && popup.Role.Value == "MenuListPopup" {
		var options []string
		each(it.Children, func(c *Item) {
			if c.Role == "option" {
				options = append(options, clip.Bytes(c.Name, 40))
			}
		})
		if more := len(options) - maxOptions; more > 0 {
			options = append(options[:maxOptions], "… "+strconv.Itoa(more)+" more")
		}
		it.States, it.Children = append(it.States, "options="+strings.Join(options, "|")), nil
	}
}

// shape drops what repeats an item's name and folds what fits on its line.
func shape(it *Item, kind kind, clickable, named bool, el *domNode) []*Item {
	switch {
	case it.Role == "textbox" || it.Role == "searchbox" || it.Role == "spinbutton":
		it.Children = nil
	case kind == kindControl || kind == kindLabel:
		it.Children = slices.DeleteFunc(it.Children, func(c *Item) bool {
			return !c.control && len(c.Children) == 0 && (strings.Contains(it.Name, c.Name) || c.Name == it.Value)
		})
		fold(it, " ")
	case it.Role == "row":
		it.Name = ""
		fold(it, " | ")
	case clickable:
		if !named && kind <= kindInline {
			it.Name = ""
		}
		fold(it, " ")
	case kind == kindItem && len(it.Children) <= 1, kind <= kindInline && !named:
		return it.Children
	case kind == kindItem && it.Children[0].Role == "link" && len(it.Children[0].Children) == 0 && allRole(it.Children, "link"):
		// A table of contents: nest the sub-entries under their entry.
		it.Children[0].Children = it.Children[1:]
		return it.Children[:1]
	}
	if clickable {
		role := roleClickable
		it.control = true
		if el.catches {
			role = roleDropZone
		}
		if kind <= kindInline && !named {
			it.Role = role
		} else {
			it.States = append(it.States, role)
		}
	}
	if it.Name == "" && len(it.Children) == 0 && it.Value == "" {
		if !it.control && it.Role != "canvas" && it.Role != "video" {
			return nil
		}
		if el != nil && el.hint != "" && it.Role != "link" {
			it.States = append(it.States, clip.Bytes(squeeze(el.hint), 50))
		}
	}
	return []*Item{it}
}

// fold makes the name of a nameless item from its children, if all are text.
func fold(it *Item, separator string) {
	if it.Name != "" || !allRole(it.Children, roleText) {
		return
	}
	texts := make([]string, len(it.Children))
	for i, c := range it.Children {
		texts[i] = c.Name
	}
	it.Name, it.Children = strings.Join(texts, separator), nil
}

// tidy finishes lines of text and drops those that only separate others.
func tidy(items []*Item) []*Item {
	return slices.DeleteFunc(items, func(it *Item) bool {
		if !isText(it) {
			return false
		}
		it.Name = squeeze(it.Name)
		return strings.Trim(it.Name, " |·•»›,.") == ""
	})
}

func isText(it *Item) bool { return it.Role == roleText }

func isPassive(it *Item) bool { return !it.control }

func allRole(items []*Item, role string) bool {
	return !slices.ContainsFunc(items, func(it *Item) bool { return it.Role != role })
}

func holdsControl(items []*Item) bool {
	return slices.ContainsFunc(items, func(it *Item) bool { return it.control || holdsControl(it.Children) })
}

func each(items []*Item, visit func(*Item)) {
	for _, it := range items {
		visit(it)
		each(it.Children, visit)
	}
}
