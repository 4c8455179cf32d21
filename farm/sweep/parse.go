package sweep

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"slowlane/farm"
	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
)

// Bounds on a document, which YAML's aliases could else make vast.
const (
	maxDepth = 16
	maxPlace = 400
	// maxPlaceBytes bounds the names of all places together.
	maxPlaceBytes = 24 * farm.MaxValues
)

// Lines says on which line each place of a document, such as urls[3], begins.
type Lines map[string]int

var placeInMessage = regexp.MustCompile(`^(?:unknown field ")?([^":]+)`)

// Locate puts the line before the message of an error about a place. Other errors pass.
func (l Lines) Locate(err error) error {
	e, ours := errors.AsType[*farm.Error](err)
	if !ours {
		return err
	}
	if match := placeInMessage.FindStringSubmatch(e.Message); match != nil {
		for place := match[1]; place != ""; place = place[:max(0, strings.LastIndexAny(place, " .["))] {
			if line := l[place]; line > 0 {
				return onLine(e, line)
			}
		}
	}
	return err
}

func onLine(err error, line int) error { return farm.At(err, "line %d", line) }

// ParsePlan reads a plan in YAML or JSON. It does not check the values: Plan.Check does, and Lines.Locate
// adds the line to its errors.
func ParsePlan(data []byte) (p Plan, lines Lines, err error) {
	tree, lines, err := readDocument(data, "")
	if err != nil {
		return p, nil, err
	}
	object, isObject := tree.(map[string]any)
	if !isObject {
		return p, nil, farm.Invalid("the plan is empty, or is not a set of keys and values").WithHint("Begin with a line such as urls: [https://shop.example/].")
	}
	maps.DeleteFunc(object, func(key string, _ any) bool { return strings.HasPrefix(key, "x-") })
	for _, f := range farm.Fields(reflect.TypeFor[Plan]()) {
		switch v := object[f.Name].(type) {
		case string, json.Number: // one value stands for a list of one
			if f.Type.Kind() == reflect.Slice {
				object[f.Name] = []any{v}
			}
		case []any:
			if i := slices.Index(v, nil); i >= 0 {
				return p, nil, lines.Locate(farm.Invalid("%s[%d] is empty", f.Name, i).WithHint("Give it a value, or remove it."))
			}
		}
	}
	err = farm.DecodeTree(object, &p)
	return p, lines, lines.Locate(err)
}

// readDocument reads YAML or JSON as the tree that encoding/json would give. root is the place of the whole.
func readDocument(data []byte, root string) (tree any, lines Lines, err error) {
	if len(data) > MaxPlanBytes {
		return nil, nil, farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeTooLarge, "it is over %d MiB", MaxPlanBytes>>20).WithHint("Split the sweep.")
	}
	data = plaintext.Decode(data)
	var node *yaml.Node
	switch {
	case !utf8.Valid(data):
		err = errNotUTF8(data)
	case jsonsize.Values(data, farm.MaxValues) > farm.MaxValues:
		err = errTooDeep
	case json.Valid(data): // YAML does not take all of JSON
		node, err = (&jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}).node(0)
	default:
		node, err = yamlNode(data)
	}
	if err != nil {
		return nil, nil, err
	}
	w := walker{lines: Lines{}}
	tree, err = w.value(node, root, 0)
	if !bytes.ContainsAny(bytes.TrimSpace(data), "\r\n") {
		w.lines = nil // all is on line 1
	}
	return tree, w.lines, err
}

const utf8Hint = "Save the file as UTF-8."

// errNotUTF8 names the first line of data that is not UTF-8.
func errNotUTF8(data []byte) error {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			break
		}
	}
	return onLine(farm.Invalid("this is not UTF-8 text").WithHint(utf8Hint), number)
}

// checkYAMLCost refuses what would take the library long to parse. It builds every node before any can be
// counted, so this counts the marks that may begin one, also where they turn out to be text.
func checkYAMLCost(data []byte) error {
	if bytes.Contains(data, []byte("%TAG ")) || bytes.Contains(data, []byte("%TAG\t")) { // each use copies its prefix
		return farm.Invalid("a %%TAG directive has no use here").WithHint("Remove it.")
	}
	marks := 0
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			marks++
		case '-', ':', '?', '.':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] == 0xc2 || data[i+1] == 0xe2 { // these two begin Unicode's line breaks
				marks++
			}
		case '#':
			if i == 0 || data[i-1] <= ' ' {
				marks++
			}
		}
	}
	if marks > farm.MaxValues {
		return farm.Invalid("it has too many values: over %d entries, commas and comments", farm.MaxValues).
			WithHint("A sweep has at most %d runs. If its URLs have many commas, write the plan as JSON or use urls_file.", MaxRuns)
	}
	return nil
}

func yamlNode(data []byte) (*yaml.Node, error) {
	if err := checkYAMLCost(data); err != nil {
		return nil, err
	}
	var first *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && first == nil:
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
		case errors.Is(err, io.EOF):
			return first, nil
		case err != nil:
			cause := strings.TrimPrefix(err.Error(), "yaml: ")
			if strings.HasPrefix(cause, "found ") { // the library names every line but the first
				cause = "line 1: " + cause
			}
			return nil, farm.Invalid("%.200s", cause).
				WithHint("This is neither YAML nor JSON. Indent with plain spaces, begin a comment with # and not //, " +
					"and put quotes round a value that has ?, #, [ or a colon and a space.")
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case first != nil:
			return nil, onLine(farm.Invalid("a second document begins").WithHint("Keep one in a file: take out the --- and what follows it."), document.Line)
		default:
			first = document.Content[0]
		}
	}
}

// jsonReader gives valid JSON the form of parsed YAML, lines included.
type jsonReader struct {
	*json.Decoder
	data    []byte
	counted int64
	line    int
}

var errTooDeep = farm.Invalid("it has too many values, or they are nested too deeply").WithHint("A sweep has at most %d runs.", MaxRuns)

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	r.UseNumber()
	token, err := r.Token()
	r.line += bytes.Count(r.data[r.counted:r.InputOffset()], []byte("\n"))
	r.counted = r.InputOffset()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case nil:
		n.Tag = "!!null"
	case string:
		n.Tag = "!!str"
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = r.Token()
	}
	return n, err
}

// walker turns parsed YAML into plain values, and notes their lines.
type walker struct {
	lines                     Lines
	values, bytes, placeBytes int
}

// spend counts a node against the bounds on a document.
func (w *walker) spend(n *yaml.Node, place string, depth int) error {
	w.values, w.bytes, w.placeBytes = w.values+1, w.bytes+len(n.Value), w.placeBytes+len(place)
	if w.values > farm.MaxValues || w.bytes > MaxPlanBytes || w.placeBytes > maxPlaceBytes || depth > maxDepth || len(place) > maxPlace {
		return errTooDeep
	}
	return nil
}

// textPlaces are where 007 or true is meant as it is written.
var textPlaces = regexp.MustCompile(`^(variants\[\d+]\.)?(name|(headers|auth|hosts)\..*|steps\[\d+]\.value|rules\[\d+]\.(set_headers\..*|respond\.(body|headers\..*)|replace\[\d+]\..*))$`)

var actionPlace = regexp.MustCompile(`^steps\[\d+]\.action$`)

func (w *walker) value(n *yaml.Node, place string, depth int) (any, error) {
	if err := w.spend(n, place, depth); err != nil {
		return nil, err
	}
	if w.lines[place] == 0 {
		w.lines[place] = n.Line
	}
	switch n.Kind {
	case yaml.AliasNode:
		return w.value(n.Alias, place, depth+1)
	case yaml.MappingNode:
		if place == "variants" {
			return w.value(namedList(n), place, depth)
		}
		object := map[string]any{}
		return object, w.fill(object, n, place, depth)
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, child := range n.Content {
			var err error
			if list[i], err = w.value(child, fmt.Sprintf("%s[%d]", place, i), depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	var number float64
	var truth bool
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return nil, nil
	case actionPlace.MatchString(place):
		return strings.ToLower(n.Value), nil
	case tag == "!!str" || textPlaces.MatchString(place):
	case tag == "!!bool" && n.Decode(&truth) == nil:
		return truth, nil
	case (tag == "!!int" || tag == "!!float") && n.Decode(&number) == nil && !math.IsInf(number, 0) && !math.IsNaN(number):
		return json.Number(fmt.Sprint(number)), nil
	}
	return n.Value, nil
}

// namedList turns {base: {...}, head: {...}} into a list in that order, whose entries have those names.
func namedList(n *yaml.Node) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode, Line: n.Line}
	for pair := range slices.Chunk(n.Content, 2) {
		key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: "name", Line: pair[0].Line}
		entry := &yaml.Node{Kind: yaml.MappingNode, Line: key.Line, Content: []*yaml.Node{key, pair[0]}}
		if value := cmp.Or(pair[1].Alias, pair[1]); value.Kind == yaml.MappingNode {
			entry.Content = append(entry.Content, value.Content...)
		} else if value.ShortTag() != "!!null" {
			entry = value
		}
		list.Content = append(list.Content, entry)
	}
	return list
}

// fill gives object the members of a mapping that it still lacks, and then those that << merges into that.
func (w *walker) fill(object map[string]any, n *yaml.Node, place string, depth int) (err error) {
	var merged []*yaml.Node
	own := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, inner := pair[0].Value, place+"."+pair[0].Value
		if place == "" {
			key = strings.ToLower(strings.TrimSpace(key))
			inner = key
		}
		if own[key] > 0 {
			return onLine(farm.Invalid("%.80q is given twice", key).WithHint("It is on line %d too. Give it once.", own[key]), pair[0].Line)
		}
		own[key], w.bytes = pair[0].Line, w.bytes+len(key)
		switch _, overridden := object[key]; {
		case pair[0].ShortTag() == "!!merge":
			merged = pair[1:]
		case overridden:
			err = w.spend(pair[1], inner, depth)
		default:
			w.lines[inner] = pair[0].Line
			object[key], err = w.value(pair[1], inner, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return w.merge(object, merged, place, depth+1)
}

// merge fills object from mappings, their aliases, or lists of those. The first that has a key gives its value.
func (w *walker) merge(object map[string]any, sources []*yaml.Node, place string, depth int) error {
	for _, n := range sources {
		err := w.spend(n, place, depth)
		switch {
		case err != nil:
		case n.Kind == yaml.AliasNode:
			err = w.merge(object, []*yaml.Node{n.Alias}, place, depth+1)
		case n.Kind == yaml.SequenceNode:
			err = w.merge(object, n.Content, place, depth+1)
		case n.Kind == yaml.MappingNode:
			err = w.fill(object, n, place, depth)
		default:
			err = onLine(farm.Invalid("<< merges keys and values, not %.80q", n.Value).WithHint("Write <<: *name, where &name marks the keys to merge."), n.Line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
