package jsonsize

import (
	"encoding/json"
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestCounts(t *testing.T) {
	data := []byte(`{"a": [1, "[,]", {"b": [null, []]}], "a": "\ud800"}`)
	for name, c := range map[string]struct{ got, want int }{
		"values": {Values(data, 100), 9}, "values beyond the limit": {Values(data, 3), 4},
		"entries": {Entries(data, 9, 100), 5}, "shallow entries": {Entries(data, 2, 100), 3}, "before an error": {Values([]byte("[1, 2, x]"), 9), 3},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", name, c.got, c.want)
		}
	}
}

// built counts the values of a decoded tree.
func built(tree any) int {
	n := 1
	list, _ := tree.([]any)
	for _, v := range list {
		n += built(v)
	}
	object, _ := tree.(map[string]any)
	for _, v := range object {
		n += built(v)
	}
	return n
}

func TestValuesAreThoseThatDecodingBuilds(t *testing.T) {
	var draw func(t *rapid.T, depth int) any
	draw = func(t *rapid.T, depth int) any {
		inner := rapid.Custom(func(t *rapid.T) any { return draw(t, depth+1) })
		switch kind := rapid.IntRange(0, 2).Draw(t, "kind"); {
		case kind == 0 || depth > 3:
			return rapid.String().Draw(t, "text")
		case kind == 1:
			return rapid.SliceOfN(inner, 0, 4).Draw(t, "list")
		}
		return rapid.MapOfN(rapid.String(), inner, 0, 4).Draw(t, "object")
	}
	rapid.Check(t, func(t *rapid.T) {
		tree := draw(t, 0)
		if data, _ := json.Marshal(tree); Values(data, math.MaxInt32) != built(tree) {
			t.Fatalf("%s has %d values, not %d", data, built(tree), Values(data, math.MaxInt32))
		}
	})
}

func FuzzNothingIsBuiltUncounted(f *testing.F) {
	f.Add([]byte("[\"\xff\\udc00\", {\"a\": 1, \"a\": [1e3]}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var tree any
		if counted := Values(data, math.MaxInt32); json.Unmarshal(data, &tree) == nil && counted < built(tree) {
			t.Fatalf("%d of %d values were counted", counted, built(tree))
		}
	})
}
