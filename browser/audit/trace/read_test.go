package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"slowlane/internal/redact"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func sample(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/load.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReadGivesOnePageWhateverTheOrderOfEvents(t *testing.T) {
	want := &Page{
		Origin: 1000, End: 3000, FCP: 200, DOMContentLoaded: 150, MainThreadTime: 190, ScriptTime: 150, LongestTaskAfterPaint: 100, BeforePaint: map[string]float64{},
		LCP:       &Paint{Time: 900, Frame: "MAIN", MainProcess: true, Node: Node{2, 7}, NodeName: "IMG", Image: true, Lazy: true, URL: "http://a.test/hero.png"},
		LongTasks: []Task{{300, 400, "http://a.test/slow.js"}, {500, 580, "http://a.test/module.js"}},
		Shifts: []Shift{
			{Time: 250, Since: -1750, Score: 0.1, Frame: "MAIN", MainProcess: true, Moved: Node{2, 9}},
			{Time: 850, Since: 600, Score: 0.2, Frame: "MAIN", MainProcess: true, Moved: Node{2, 0}, Unsized: Node{2, 7}, UnsizedURL: "http://a.test/hero.png"},
			{Time: 1900, Since: 600, Score: 0.4, Frame: "MAIN", MainProcess: true, Moved: Node{2, 0}},
			{Time: 2000, Since: 0, Score: 0.05, Frame: "CHILD", Moved: Node{3, 0}},
		},
		Images:   map[string]Image{"http://a.test/hero.png": {FilePixels: 800 * 600, ShownPixels: 400 * 300}},
		Requests: map[string]Request{"2.1": {Frame: "MAIN", Blocking: true, FoundIn: "http://a.test/"}},
	}
	var file struct{ TraceEvents []json.RawMessage }
	if err := json.Unmarshal(sample(t), &file); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		shuffled, _ := json.Marshal(rapid.Permutation(file.TraceEvents).Draw(t, "events"))
		got, err := Read(bytes.NewReader(shuffled), Options{Frame: "MAIN"})
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestCopyKeepsEveryEventButNoSecret(t *testing.T) {
	var copied bytes.Buffer
	var secrets redact.Redactor
	secrets.Learn("key-secret")
	file := NewFile(&copied)
	if err := errors.Join(Redact(bytes.NewReader(sample(t)), Options{Copy: file, Secrets: &secrets}), file.Close()); err != nil {
		t.Fatal(err)
	}
	var want, got struct{ TraceEvents []any }
	clean := strings.NewReplacer("a=cookie-secret", "[redacted]", "key-secret", "[redacted]").Replace(string(sample(t)))
	if err := errors.Join(json.Unmarshal([]byte(clean), &want), json.Unmarshal(copied.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBrokenTracesAreErrors(t *testing.T) {
	whole := string(sample(t))
	for _, text := range []string{"", "7", "{}", `{"traceEvents": 1}`, `{"traceEvents": []}`, whole[:len(whole)/2]} {
		if page, err := Read(strings.NewReader(text), Options{Frame: "MAIN"}); err == nil {
			t.Errorf("%.40q gave %+v", text, page)
		}
	}
}

// endless repeats a text.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestEndlessTraceIsCutOffInBoundedMemory(t *testing.T) {
	head := string(sample(t))
	head = head[:strings.LastIndex(head, "]")] + ","
	filler := strings.Repeat("x", 1<<16)
	for name, rest := range map[string]io.Reader{
		"many events": &endless{text: `{"name":"TimeStamp","ts":1,"cat":"` + filler + `"},`},
		"one event":   io.MultiReader(strings.NewReader(`{"name":"`), &endless{text: filler}),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		page, err := Read(io.MultiReader(strings.NewReader(head), rest), Options{Frame: "MAIN"})
		runtime.ReadMemStats(&after)
		if err != nil || !page.Truncated || page.FCP != 200 || after.TotalAlloc-before.TotalAlloc > MaxSize/2 {
			t.Errorf("%s: %v, %+v, after allocating %d MB", name, err, page, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add([]byte(`[{"name":"thread_name","args":{"name":"CrRendererMain"}},{"name":"Profile","ph":"P","id":"0x1"},` +
		`{"name":"ProfileChunk","ph":"P","id":"0x1","args":{"data":{"timeDeltas":[1],"cpuProfile":{"nodes":[{"id":2,"parent":1}],"samples":[2]}}}},` +
		`{"name":"EventTiming","ts":9,"args":{"data":{"interactionId":1,"duration":9,"processingStart":2,"processingEnd":30}}}]`))
	f.Add([]byte(`[{"name":"navigationStart","ts":1,"args":{"frame":"MAIN","data":{"documentLoaderURL":"http:"}}},{"name":"Screenshot","ts":2,"args":{"snapshot":"/9j/"}}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var copied bytes.Buffer
		file := NewFile(&copied)
		if work, err := ReadWork(bytes.NewReader(data), Options{Frame: "MAIN"}); err == nil {
			for _, i := range work.Interactions {
				if !slices.IsSorted([]float64{i.Start, i.Handled.Start, i.Handled.End, i.End}) {
					t.Errorf("the phases of %+v are out of order", i)
				}
			}
		}
		page, err := Read(bytes.NewReader(data), Options{Frame: "MAIN", Copy: file})
		if errors.Join(err, file.Close()) != nil {
			return
		}
		if !json.Valid(copied.Bytes()) {
			t.Errorf("the copy is not JSON: %q", copied.Bytes())
		}
		interactive, _ := page.Interactive(nil, page.End)
		index, _ := page.SpeedIndex()
		values := []float64{page.FCP, interactive, index, page.BlockingTime(page.End), page.LayoutShift(), page.MainThreadTime, page.ScriptTime}
		if slices.ContainsFunc(values, func(v float64) bool { return v < 0 || math.IsNaN(v) || math.IsInf(v, 0) }) {
			t.Errorf("impossible metrics %v", values)
		}
	})
}

func TestTimesCountFromTheFirstNavigationEvenIfTheRendererMissedIt(t *testing.T) {
	late := `[{"name":"navigationStart","ts":100000,"args":{"frame":"MAIN","data":{"documentLoaderURL":"http://a.test/","navigationId":"OLD"}}},
		{"name":"firstContentfulPaint","ts":1300000,"args":{"frame":"MAIN","data":{"navigationId":"NEW"}}}]`
	if page, err := Read(strings.NewReader(late), Options{Frame: "MAIN", Document: "NEW", Requested: 1000}); err != nil || page.FCP != 1200 || page.LastNavigation != 900 {
		t.Errorf("got %+v, %v", page, err)
	}
	if page, err := Read(strings.NewReader(late), Options{Frame: "MAIN", Document: "NEW", Requested: 1000, FirstRequested: 50}); err != nil || page.FCP != 1250 {
		t.Errorf("got %+v, %v", page, err)
	}
	if _, err := Read(strings.NewReader(late), Options{Frame: "MAIN", Document: "NEWER", Requested: 2000}); !errors.Is(err, ErrNoNavigation) {
		t.Errorf("a document that the trace knows nothing of gave %v", err)
	}
}
