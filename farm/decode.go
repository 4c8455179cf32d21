package farm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
)

// MaxValues bounds the values of a request or a plan. The largest sweep has a third as many pages.
const MaxValues = 300_000

// ErrTooManyValues refuses a request or a plan above MaxValues.
var ErrTooManyValues = Errorf(http.StatusRequestEntityTooLarge, CodeTooLarge, "it has too many values: the limit is %d", MaxValues).WithHint("Send less in one call.")

// Decode reads a JSON request into the struct that into points to. An unknown
// field or a value of the wrong type is an Error that names the field, with its
// doc tag as the hint. No body is an empty object.
func Decode(data []byte, into any) error { return decodeJSON(data, into, false) }

// DecodeLoose is Decode for clients that send numbers, booleans, objects and
// arrays as strings of JSON.
func DecodeLoose(data []byte, into any) error { return decodeJSON(data, into, true) }

// DecodeQuery is DecodeLoose for the parameters of a URL. A list of names may also be
// given with commas, or by repeating its parameter.
func DecodeQuery(query url.Values, into any) error {
	tree := make(map[string]any, len(query))
	for name, values := range query {
		isList := slices.ContainsFunc(Fields(reflect.TypeOf(into).Elem()), func(f Field) bool { return f.Name == name && f.Type == reflect.TypeFor[[]string]() })
		switch {
		case isList && !strings.HasPrefix(values[0], "["):
			var list []any
			for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
				list = append(list, strings.TrimSpace(item))
			}
			tree[name] = list
		case len(values) > 1:
			return Invalid("%.80q is given %d times", name, len(values)).WithHint("Give each parameter once.")
		default:
			tree[name] = values[0]
		}
	}
	return DecodeTree(tree, into)
}

// EncodeQuery spells a request as the parameters that DecodeQuery reads, with their "?". It is "" if there are none.
func EncodeQuery(request any) (string, error) {
	object, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil || len(members) == 0 {
		return "", err
	}
	values := url.Values{}
	for name, raw := range members {
		value := string(raw)
		_ = json.Unmarshal(raw, &value) // a string loses its quotes; all else stays JSON
		values.Set(name, value)
	}
	return "?" + values.Encode(), nil
}

// DecodeTree is DecodeLoose for maps, lists and values that are parsed already. It may change them.
func DecodeTree(tree, into any) error { return (&decoder{loose: true}).decode(tree, into) }

// decoder reads one request.
type decoder struct {
	loose  bool
	values int // so far, those within strings of JSON included
	fields map[reflect.Type][]Field
}

func decodeJSON(data []byte, into any, loose bool) error {
	data = bytes.TrimSpace(plaintext.Decode(data))
	if len(data) == 0 {
		return nil
	}
	d := decoder{loose: loose}
	tree, err := d.parse(data)
	if errors.Is(err, ErrTooManyValues) {
		return err
	} else if err != nil {
		return Errorf(http.StatusBadRequest, CodeInvalidJSON, "the request is not JSON: %v", err).WithHint("Send one JSON object.")
	}
	return d.decode(tree, into)
}

func (d *decoder) parse(data []byte) (tree any, err error) {
	if !utf8.Valid(data) {
		return nil, errors.New("it is not UTF-8 text")
	}
	d.values += jsonsize.Values(data, MaxValues)
	if d.values > MaxValues {
		return nil, ErrTooManyValues
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&tree); err != nil {
		return nil, err
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is text after the value")
	}
	return tree, nil
}

// marshal is json.Marshal without its six bytes for each <, > and &.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(out.Bytes()), err
}

func (d *decoder) decode(tree, into any) error {
	d.fields = map[reflect.Type][]Field{}
	tree, err := d.conform(tree, Field{Type: reflect.TypeOf(into), Doc: "Send one JSON object"}, "")
	if err != nil {
		return err
	}
	data, err := marshal(tree)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if _, ours := errors.AsType[*Error](err); err != nil && !ours {
		return Invalid("the request cannot be read: %v", err).WithHint("/openapi.json describes every field.")
	}
	return err
}

// Field is a member of a request as JSON sees it.
type Field struct {
	Name string
	Type reflect.Type
	Doc  string
	Enum []string
}

// Fields lists the JSON members of a struct type, those of embedded structs included.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		field := Field{Name: name, Type: f.Type, Doc: f.Tag.Get("doc")}
		if enum := f.Tag.Get("enum"); enum != "" {
			field.Enum = strings.Split(enum, ",")
		}
		fields = append(fields, field)
	}
	return fields
}

// conform checks that v fits the field's type, and returns it with any
// loosely spelled values put right.
func (d *decoder) conform(v any, f Field, path string) (any, error) {
	t := f.Type
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	ownRules := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	if v == nil || ownRules || t.Kind() == reflect.Interface {
		return v, nil
	}
	if t == reflect.TypeFor[[]byte]() {
		t = reflect.TypeFor[string]() // base64
	}
	if s, ok := v.(string); ok && d.loose && t.Kind() != reflect.String {
		if parsed, err := d.parse([]byte(s)); errors.Is(err, ErrTooManyValues) {
			return nil, err
		} else if err == nil && parsed != nil {
			v = parsed
		}
	}
	var want string
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		if object, ok := v.(map[string]any); ok {
			return object, d.conformObject(object, t, f, path)
		}
		want = "an object"
	case reflect.Slice:
		if list, ok := v.([]any); ok {
			for i := range list {
				var err error
				if list[i], err = d.conform(list[i], Field{Type: t.Elem(), Doc: f.Doc}, fmt.Sprintf("%s[%d]", path, i)); err != nil {
					return nil, err
				}
			}
			return list, nil
		}
		want = "a list"
	default:
		var fits bool
		if v, want, fits = conformScalar(v, t.Kind()); fits {
			return v, nil
		}
	}
	if path == "" {
		path = "the request"
	}
	got, _ := marshal(v)
	if field, _, _ := strings.Cut(path, "."); field == "headers" || field == "auth" {
		got = []byte("what was given") // it may be a secret
	}
	err := Invalid("%s must be %s, not %.80s", path, want, got)
	if len(f.Enum) > 0 {
		return nil, err.WithHint("Use one of: %s.", strings.Join(f.Enum, ", "))
	}
	if f.Doc == "" {
		return nil, err.WithHint("/openapi.json describes every field.")
	}
	return nil, err.WithHint("%s.", strings.TrimSuffix(f.Doc, "."))
}

func conformScalar(v any, kind reflect.Kind) (out any, want string, fits bool) {
	switch kind {
	case reflect.String:
		_, fits = v.(string)
		return v, "a string", fits
	case reflect.Bool:
		_, fits = v.(bool)
		return v, "true or false", fits
	}
	number, _ := v.(json.Number)
	value, err := number.Float64()
	if kind == reflect.Float64 || kind == reflect.Float32 {
		return v, "a number", err == nil
	}
	if _, intErr := number.Int64(); intErr == nil {
		return v, "", true
	}
	if err == nil && value == float64(int64(value)) { // 60.0 and 6e1 are whole too
		return json.Number(strconv.FormatInt(int64(value), 10)), "", true
	}
	return v, "a whole number", false
}

func (d *decoder) conformObject(object map[string]any, t reflect.Type, outer Field, path string) (err error) {
	if path != "" {
		path += "."
	}
	var fields []Field
	if t.Kind() == reflect.Struct {
		if d.fields[t] == nil {
			d.fields[t] = Fields(t)
		}
		fields = d.fields[t]
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		var field Field
		if t.Kind() == reflect.Map {
			field = Field{Type: t.Elem(), Doc: outer.Doc}
		} else if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }); i >= 0 {
			field = fields[i]
		} else {
			known := make([]string, len(fields))
			for i, f := range fields {
				known[i] = f.Name
			}
			return Errorf(http.StatusBadRequest, CodeUnknownField, "unknown field %.80q", path+name).WithHint("%s", Suggest(name, known))
		}
		if object[name], err = d.conform(object[name], field, path+name); err != nil {
			return err
		}
	}
	return nil
}

// Suggest is the hint for a word that is not among the known ones: the
// nearest, if one is near, and the whole list.
func Suggest(word string, known []string) string {
	if len(known) == 0 {
		return "This call takes no fields."
	}
	word = strings.ToLower(word[:min(len(word), 80)])
	distance := func(name string) int {
		d := levenshtein.ComputeDistance(word, name)
		if len(word) > 2 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name)) {
			return min(d, 1)
		}
		return d
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	all := "Known: " + strings.Join(known, ", ") + "."
	if distance(nearest) > max(2, len(word)/2) {
		return all
	}
	return fmt.Sprintf("Did you mean %q? %s", nearest, all)
}
