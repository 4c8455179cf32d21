package sourcemap

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm"
)

func vlq(n int) (text string) {
	for rest := max(n, -n)<<1 | min(max(-n, 0), 1); ; rest >>= 5 {
		if rest < 32 {
			return text + base64Digits[rest:rest+1]
		}
		text += string(base64Digits[rest&31|32])
	}
}

// encode writes a map of segments that are in order, and all lead to one source.
func encode(segments []segment, content string) []byte {
	var mappings strings.Builder
	var last segment
	for i, s := range segments {
		if s.line > last.line {
			mappings.WriteString(strings.Repeat(";", int(s.line-last.line)))
			last.column = 0
		} else if i > 0 {
			mappings.WriteString(",")
		}
		mappings.WriteString(vlq(int(s.column-last.column)) + "A" + vlq(int(s.sourceLine-last.sourceLine)) + vlq(int(s.sourceColumn-last.sourceColumn)))
		last = s
	}
	data, _ := json.Marshal(map[string]any{"version": 3, "sources": []string{"../src/a.js"}, "sourcesContent": []string{content}, "mappings": mappings.String()})
	return data
}

func TestAMapReadsAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []segment
		var at segment
		for range rapid.IntRange(1, 50).Draw(t, "segments") {
			if down := rapid.Int32Range(0, 2).Draw(t, "lines"); down > 0 {
				at.line, at.column = at.line+down, 0
			}
			at.column += rapid.Int32Range(1, 1<<20).Draw(t, "columns")
			at.sourceLine, at.sourceColumn, at.name = rapid.Int32Min(0).Draw(t, "line"), rapid.Int32Min(0).Draw(t, "column"), -1
			want = append(want, at)
		}
		m, err := Parse(append([]byte("\xef\xbb\xbf)]}'\n"), encode(want, "")...), "")
		if err != nil || !slices.Equal(m.segments, want) {
			t.Fatalf("got %v, %v", m, err)
		}
		for i, s := range want {
			if m.before(int(s.line), int(s.column)) != i || m.before(int(s.line), int(s.column)-1) != i-1 {
				t.Fatalf("segment %d is not found", i)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(encode([]segment{{column: 0}, {column: 9, sourceColumn: 9}, {line: 1, sourceLine: 1}}, "function add(a) {\n  return a\n}"), "function a(b){\nreturn b}")
	f.Add([]byte(`{"version":3,"sections":[{"offset":{"line":0,"column":2},"map":{"sources":[null],"names":["n"],"mappings":"AAAAA,C;;E","ignoreList":[0,7]}}]}`), "😀a=>1")
	f.Fuzz(func(t *testing.T, data []byte, code string) {
		m, err := Parse(data, "http://shop.example/a.js.map")
		if err != nil {
			return
		}
		s := NewScript("", []byte(code), m)
		for column := -1; column < 20; column++ {
			s.Define(0, column)
			if o, _ := s.Locate(1, column); len([]rune(o.File)) > maxName || o.Line < 0 {
				t.Errorf("got %+v", o)
			}
		}
		total := 0
		for _, share := range s.Shares([]Stretch{{2, 1 << 30}, {-5, 1}}) {
			if total += share.All; share.Unused > share.All || total > 2*len(code) {
				t.Errorf("of %d bytes, a package has %+v", len(code), share)
			}
		}
	})
}

func TestTheFunctionAroundAPlaceIsFound(t *testing.T) {
	// The place is at the @, and the function is always called wanted.
	for _, text := range []string{
		"export default async function* wanted(a) {\n  @a()\n}",
		"function wanted(\n  a,\n  b,\n) {\n  if (a) {\n    @b()\n  } else {\n  }\n}",
		"function other() {}\nfunction wanted()\n{\n\t// A note\n\n\tfor (const a of b) {\n\t\t@c()\n\t}\n}",
		"export const wanted: Handler<Row> = async <T,>(a: T, b = f()): Promise<void> => {\r\n  @a()\r\n}",
		"function List() {\n  const wanted = React.useCallback((e) => {\n    @e()\n  }, [])\n}",
		"function wanted() {\n  const rows = items.map((item) => {\n    return @item\n  })\n}",
		"function wanted() {\n  const timer = setTimeout(() => @a(), 5)\n}",
		"function wanted() {\n  const inner = () => 1\n  @a()\n}",
		"function wanted() {\n  const view = (\n    <b>{@a()}</b>\n  )\n}",
		"function wanted() {\n  describe('x', function () {\n    @a()\n  })\n}",
		"const wanted = ({\n  a,\n}) => {\n  @a()\n}",
		"const wanted = (a) =>\n  @a()",
		"class A {\n  private static async wanted<T>(a: T): Promise<T> {\n    while (a) {\n      @a()\n    }\n  }\n}",
		"class A {\n  wanted = (e) => {\n    @e()\n  }\n}",
		"export default {\n  methods: {\n    wanted: function () {\n      @a()\n    },\n  },\n}",
		"Cart.prototype.wanted = function (a) {\n  @a()\n}",
		"function other() { a() } function wanted() { @b() }",
	} {
		before, after, _ := strings.Cut(text, "@")
		s := &source{lines: func() []string { return strings.Split(before+after, "\n") }}
		name, line := s.functionAt(strings.Count(before, "\n"), len(before)-strings.LastIndex(before, "\n")-1, false)
		if name != "wanted" || !strings.Contains(s.lines()[line], name) {
			t.Errorf("got %q at line %d of:\n%s", name, line, text)
		}
	}
}

func TestSourcesHaveTheirAuthorsNames(t *testing.T) {
	for name, want := range map[string]string{
		"../../src/App.jsx":                                    "src/App.jsx ",
		"webpack://shop/./src/App.vue?a1b2":                    "src/App.vue ",
		"webpack://@team/shop/./src/a.ts":                      "src/a.ts ",
		"webpack:///src/a.js":                                  "src/a.js ",
		"webpack://shop/webpack/runtime/load":                  "webpack/runtime/load webpack",
		`..\node_modules\lodash\map.js`:                        "node_modules/lodash/map.js lodash",
		"../node_modules/.pnpm/a@1/node_modules/@vue/dom/x.js": "node_modules/@vue/dom/x.js @vue/dom",
		"main.js": "assets/main.js ",
	} {
		s := sourcesOf(&document{Sources: []string{name}}, "http://shop.example/assets/main.js")[0]
		if got := s.file + " " + s.library; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestAMapIsStaleOnceCodeHasMoved(t *testing.T) {
	var segments []segment
	for i := range int32(1000) {
		segments = append(segments, segment{column: 6 * i, sourceLine: i})
	}
	m, err := Parse(encode(segments, ""), "")
	code := strings.Repeat("word1;", 1000)
	if err != nil || !NewScript("", []byte(code), m).HasMap() {
		t.Fatalf("its own map is refused: %v", err)
	}
	if NewScript("", []byte(code[:5700]+"a;"+code[5700:]), m).HasMap() {
		t.Error("an edit near the end goes unnoticed")
	}
}

func TestTheCommentIsTheScriptsOwn(t *testing.T) {
	for code, want := range map[string]string{
		"a()\r\n//# sourceMappingURL=a.map\r\n\r\n":                   "a.map",
		"a();//# sourceMappingURL=a.map":                              "a.map",
		"a()\n/*# sourceMappingURL=a.map */":                          "a.map",
		"//# sourceMappingURL=a.map\n//# debugId=1":                   "a.map",
		`add("//# sourceMappingURL=b.map");`:                          "",
		"//# sourceMappingURL=b.map\na()\n//@ sourceMappingURL=a.map": "a.map",
	} {
		if got := mapComment([]byte(code)); got != want {
			t.Errorf("%q refers to %q", code, got)
		}
	}
}

func TestASuppliedMapIsPickedByItsPath(t *testing.T) {
	file := func(name, script string) farm.UploadFile {
		return farm.UploadFile{Name: name, Base64: fmt.Appendf(nil, `{"version": 3, "file": %q, "is": %q}`, script, name)}
	}
	maps, err := OpenSupplied([]farm.UploadFile{file("cart/page.js.map", ""), file("home/page.js.map", ""), file("upload", "vendor.js")})
	if err != nil || maps.mapOf("/other.js", "/other.js") != nil {
		t.Fatalf("a script without a map has one: %v", err)
	}
	for script, want := range map[string]string{"/static/home/page.js": "home/page.js.map", "/vendor.js": "upload"} {
		content, _ := maps.mapOf(script, script)()
		if data, _ := io.ReadAll(content); !strings.Contains(string(data), want) {
			t.Errorf("%s has %s", script, data)
		}
	}
	if _, err := OpenSupplied([]farm.UploadFile{{Name: "app.js", Base64: []byte("a()")}}); !farm.HasCode(err, farm.CodeInvalidRequest) {
		t.Errorf("a script as a map gave %v", err)
	}
}
