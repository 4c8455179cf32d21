package sweep

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

const samplePlan = `# every release
name: 2024
urls: [https://shop.example/, https://shop.example/cart]
devices: [mobile, desktop]
networks: Slow 4G
cpu_rates: [1, 4]
runs: 5
headers: {X-Build: 007}
steps:
  - {action: fill, target: "#zip", value: 01234}
budgets: {lcp: 2500, tbt: 200}
`

func checkedPlan(text string) (Plan, error) {
	p, lines, err := ParsePlan([]byte(text))
	if err == nil {
		err = lines.Locate(p.Check())
	}
	return p, err
}

func TestAPlanReadsTheSameHoweverItIsSaved(t *testing.T) {
	want, err := checkedPlan(samplePlan)
	must(t, err)
	if want.Name != "2024" || want.Headers["X-Build"] != "007" || want.Steps[0].Value != "01234" || !slices.Equal(want.Networks, []string{"Slow 4G"}) || want.Budgets[0].Limits["tbt"] != 200 {
		t.Fatalf("the plan reads as %+v", want)
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(samplePlan)
	must(t, err)
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(samplePlan, "\n", "\r\n"), "UTF-16": wide, "markers": "---\n" + samplePlan + "---\n",
		"capitals": strings.Replace(samplePlan, "urls:", "URLs:", 1),
		"JSON": `{"name": "2024", "urls": ["https:\/\/shop.example\/", "https://shop.example/cart"], "devices": ["mobile", "desktop"],` + "\n\t" +
			`"networks": ["Slow 4G"], "cpu_rates": [1, 4e0], "runs": 5, "headers": {"X-Build": "007"}, "cache": null,
			"steps": [{"action": "fill", "target": "#zip", "value": "01234"}], "budgets": {"lcp": 2500, "tbt": 200}}`,
	} {
		if got, err := checkedPlan(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v %s", name, err, cmp.Diff(want, got))
		}
	}
}

func TestAWrongPlanIsRefusedWithItsLine(t *testing.T) {
	const urls = "urls:\n  - https://shop.example/\n"
	for text, want := range map[string]string{
		urls + "netwroks: [4G]":                                        `line 3: unknown field "netwroks" | Did you mean "networks"`,
		urls + "networks:\n  - 4G\n  - Slow 5G":                        `line 5: networks[1]: unknown network "Slow 5G" | Slow 4G`,
		urls + "networks:\n  - 4G\n  - wpt-dsl":                        `line 5: networks[1]: wpt-dsl is a preset of the link engine | network_engine`,
		urls + "devices: [mobile, Mobile]":                             `line 3: devices[1]: mobile is listed twice | once`,
		urls + "  - shop.example/cart":                                 `line 3: urls[1]: "shop.example/cart" is not an http(s) URL | http://`,
		urls + "  -\nruns: 1":                                          `line 3: urls[1] is empty | remove`,
		urls + "cpu_rates: [1, fast]":                                  `line 3: cpu_rates[1] must be a number | [1, 4]`,
		urls + "cpu_rates: [.nan]":                                     `line 3: cpu_rates[0] must be a number | [1, 4]`,
		urls + "device: mobile\ndevices: [desktop]":                    `line 3: device: it cannot go with devices[0] | list`,
		urls + "network: Slow 5G":                                      `line 3: network: unknown network | Slow 4G`,
		urls + "jitter_ms: 5":                                          `line 3: jitter_ms: | link`,
		urls + "runs: 0":                                               `line 3: runs: it must be from 1 to 100000 | range`,
		urls + "runs: 1\nruns: 2":                                      `line 4: "runs" is given twice | line 3`,
		urls + "users: [1, 500]":                                       `line 3: users[1]: 500 is not from 1 to | once`,
		urls + "budgets: {inp: 200}":                                   `line 3: budgets: a limit on inp | steps`,
		urls + "steps:\n  - {action: reload}\n  - {action: clik}":      `line 5: steps[1]: step 2 (clik) | "click"`,
		urls + "steps:\n  - action: click\n    targte: a":              `line 5: unknown field "steps[0].targte" | "target"`,
		urls + "headers:\n  Host: hunter2":                             `line 3: headers: Chrome does not let | Leave it out`,
		urls + "budgets:\n  lcp: 1\n  lpc: 2":                          `line 5: | lcp`,
		urls + "custom_networks:\n  office: {download: 0}":             `line 4: custom_networks.office: | Offline`,
		urls + "---\nruns: 1":                                          `line 3: a second document | Keep one in a file`,
		urls + "\truns: 1":                                             `line | neither YAML nor JSON`,
		"{\n\"urls\": [\n\"https://a.example/\",\n\"ftp://a\"\n]\n}\n": `line 4: urls[1]: | http://`,
		"urls:\n  http://a/\n  http://b/":                              `line 1: urls[0]: "http://a/ http://b/" has a space | one URL a line`,
		urls + "  - http://a:99999/":                                   `line 3: urls[1]: | http://`,
		urls + "custom_networks:\n  3g: {latency: 5}":                  `line 4: custom_networks.3g: a preset has this name | another`,
		"runs: 3\n": `the plan names no pages | sitemap`,
		"":          `the plan is empty | urls`,
	} {
		message, hint, _ := strings.Cut(want, " | ")
		_, err := checkedPlan(text)
		if err == nil {
			t.Errorf("%q was accepted", text)
		} else if e := farm.AsError(err); !strings.HasPrefix(e.Message, message) || !strings.Contains(e.Hint, hint) || e.Status != http.StatusBadRequest || strings.Contains(e.Message, "hunter2") {
			t.Errorf("%q: got %+v, want %s", text, *e, want)
		}
	}
}

func TestAliasesCannotBlowAPlanUp(t *testing.T) {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 7 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 30))
	}
	if _, _, err := ParsePlan([]byte(text)); err == nil || !strings.Contains(err.Error(), "too many values") {
		t.Errorf("got %v", err)
	}
}

func TestAPlanTakesTheConditionsOfASession(t *testing.T) {
	p, err := checkedPlan("{urls: [http://a/], device: desktop, network: wpt-dsl, cpu_rate: 2, jitter_ms: 5, viewport: {width: 800, height: 600}}")
	must(t, err)
	columns, err := p.Columns(6, false)
	must(t, err)
	want := emulation.Conditions{
		Device: "desktop", Network: "wpt-dsl", NetworkEngine: "link", CPURate: new(2.0), CPUEngine: "cdp",
		JitterMs: new(5.0), Viewport: &emulation.Viewport{Width: 800, Height: 600},
	}
	if len(columns) != 1 || !cmp.Equal(columns[0].Conditions, want) {
		t.Errorf("got %+v", columns)
	}
}

func TestEnginesArePinned(t *testing.T) {
	for _, c := range []struct {
		plan     Plan
		governor bool
		want     string
	}{
		{Plan{}, true, "governor cdp"}, {Plan{}, false, "cdp cdp"}, {Plan{Conditions: emulation.Conditions{CPUEngine: "CDP", NetworkEngine: "link"}}, true, "cdp link"},
		{Plan{Networks: []string{"wpt-dsl", "wpt-3g"}, CPURates: []float64{1, 4}}, true, "governor link"},
	} {
		columns, err := c.plan.Columns(6, c.governor)
		must(t, err)
		for _, col := range columns {
			if got := col.Conditions.CPUEngine + " " + col.Conditions.NetworkEngine; got != c.want {
				t.Errorf("%+v: %s, want %s", c.plan, got, c.want)
			}
		}
	}
}

func TestURLLists(t *testing.T) {
	const a, b = "https://shop.example/", "https://shop.example/cart?ids=1,2"
	for text, table := range map[string]bool{
		"\ufeff# pages\r\n" + a + "  # home\r\n\r\n  " + b + "\r\n": false,
		"URL\n" + a + "\n" + b: true,
		"Top pages, May\n\nname,url\nHome," + a + "\n,\nCart,\"" + b + "\"\n": true,
		"name,url\n\"Our\nhome\"," + a + "\n#2 by views,\"" + b + "\"":        true,
		"sep=;\nSeite;Aufrufe\n" + a + ";1,5\n" + b + ";2":                    true,
		"1\t" + a + "\n2\t" + b: false,
		"title\turl\n27\" monitor\t" + a + "\n\"Our \"\"cart\"\"\"\t" + b:                         true,
		"title;url\n#BlackFriday deals;" + a + "\n# Old;http://old/\n#http://old/;Old\n#N/A;" + b: true,
		"referrer,URL\nhttps://x.example/," + a + "\n,\"" + b + "\"":                              true,
		"\"" + a + "\"\n\"" + b + "\"":                                                            true,
	} {
		if got, err := ParseURLList([]byte(text), table); err != nil || !slices.Equal(got, []string{a, b}) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"htps://shop.example/\n" + a: "line 1: ", "shop.example/cart\n" + a: "line 1: ", a + "\n\n/cart": "line 3: ", a + " Home": "line 1: ",
		"name,url\nHome," + a + "\nCart," + b: "line 3: this row has 3 fields", "name,url\nHome," + a + "\nCart,": "line 3: ",
		a + "," + a: "line 1: 2 fields of this row are URLs", "url\n": "it lists no URL",
	} {
		if got, err := ParseURLList([]byte(text), true); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %q, %v; want %s", text, got, err, want)
		}
	}
}

func urlset(pages ...string) string {
	text := `<?xml version="1.0" encoding="UTF-8"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="i">`
	for _, page := range pages {
		text += "\n<url><loc> <![CDATA[" + page + "]]> </loc><image:image><image:loc>https://cdn.example/a.jpg</image:loc></image:image></url>"
	}
	return text + "</urlset>"
}

func TestLoadPlanReadsTheFilesBesideIt(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("plan.yaml", "urls_file: pages.csv\nsitemap: sitemap.xml\nbudgets_file: budget.json\nbudgets: {lcp: 2000}\n")
	write("pages.csv", "https://a.example/,Home\n")
	write("sitemap.xml", urlset("https://b.example/"))
	write("budget.json", `[{"path": "/*", "timings": [{"metric": "largest-contentful-paint", "budget": 3000}, {"metric": "total-blocking-time", "budget": 100}]}]`)
	p, _, err := LoadPlan(filepath.Join(dir, "plan.yaml"))
	must(t, err)
	cell, limits := results.Cell{CellKey: results.CellKey{URL: p.URLs[0], Condition: results.Condition{Users: 1}}}, map[string]float64{}
	cell.Summarize(p.Budgets)
	for _, v := range cell.Verdicts {
		limits[v.Metric] = v.Limit
	}
	if !slices.Equal(p.URLs, []string{"https://a.example/", "https://b.example/"}) || limits["lcp"] != 2000 || limits["tbt"] != 100 {
		t.Errorf("got %q and %v", p.URLs, limits)
	}
	write("budget.json", "[{\n\"timings\": [\n{\"metric\": \"fastness\", \"budget\": 1}]}]")
	if _, _, err := LoadPlan(filepath.Join(dir, "plan.yaml")); err == nil || !strings.Contains(err.Error(), "budget.json: line 3: ") {
		t.Errorf("a wrong budget gave %v", err)
	}
	write("budget.json", "- {lcp: 1}\n- {network: Slow 5G, lcp: 1}")
	if _, _, err := LoadPlan(filepath.Join(dir, "plan.yaml")); err == nil || !strings.Contains(err.Error(), "budget.json: line 2: ") {
		t.Errorf("a wrong network gave %v", err)
	}
}

// refusedClearly fails for an error that is not a user's to mend.
func refusedClearly(t *testing.T, err error) bool {
	if err != nil && (farm.AsError(err).Status >= http.StatusInternalServerError || farm.AsError(err).Hint == "") {
		t.Fatalf("got %+v", *farm.AsError(err))
	}
	return err != nil
}

func FuzzPlan(f *testing.F) {
	f.Add(samplePlan)
	f.Add(`{"urls": ["http://a/"], "users": [1, 2], "custom_networks": {"a": {"latency": 1}}, "cpu_tiers": ["low-tier-mobile"]}`)
	f.Add("a: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := checkedPlan(text); !refusedClearly(t, err) {
			if columns, err := p.Columns(20, true); err != nil || len(columns) == 0 {
				t.Fatalf("a checked plan has %d conditions: %v", len(columns), err)
			}
		}
	})
}

func FuzzPageLists(f *testing.F) {
	f.Add("name;url\na;https://a.example/\n", true)
	f.Add(urlset("https://a.example/"), false)
	f.Add(sampleRSS, false)
	f.Add(sampleAtom, false)
	f.Fuzz(func(t *testing.T, text string, table bool) {
		listed, listErr := ParseURLList([]byte(text), table)
		m, mapErr := ParseSitemap(strings.NewReader(text))
		if refusedClearly(t, listErr) {
			listed = nil
		}
		if !refusedClearly(t, mapErr) {
			listed = slices.Concat(listed, m.Pages, m.Sitemaps)
		}
		for _, page := range listed {
			must(t, CheckPage(page))
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPackedSitemapIsBoundedAndWhole(t *testing.T) {
	var bomb bytes.Buffer
	packed, _ := gzip.NewWriterLevel(&bomb, gzip.BestSpeed)
	_, _ = packed.Write(make([]byte, maxSitemapBytes+1))
	if _, err := ParseSitemap(bytes.NewReader(bomb.Bytes()[:bomb.Len()/100])); err == nil {
		t.Error("half a gzip file was accepted")
	}
	_ = packed.Close()
	if _, err := ParseSitemap(&bomb); err == nil || !strings.Contains(err.Error(), "over 50 MiB") {
		t.Errorf("a vast sitemap gave %v", err)
	}
}
