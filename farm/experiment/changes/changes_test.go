package changes

import (
	"bytes"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"slowlane/emulation/intercept/coding"
	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/experiment"
)

const shop = "https://shop.example"

var library = strings.Repeat("/* A long remark on what this does. */\nfunction price(item) {\n  return item.price;\n}\n", 100)

func photo() string {
	img, random := image.NewNRGBA(image.Rect(0, 0, 400, 200)), rand.New(rand.NewPCG(1, 1))
	for i := range img.Pix {
		img.Pix[i] = byte(random.IntN(40) + i/1600)
		if i%4 == 3 {
			img.Pix[i] = 255
		}
	}
	var out bytes.Buffer
	_ = png.Encode(&out, img)
	return out.String()
}

var page = "<!doctype html>\r\n<html><head>\r\n  <meta charset=utf-8>\r\n" +
	`  <link rel=stylesheet href="css/site.css" media="screen">` + "\r\n" +
	`  <SCRIPT src="/lib.js" integrity="` + hashesOf([]byte(library))[1] + `"></SCRIPT>` + "\r\n" +
	`  <script src="https://ads.example/tag.js"></script><script>start(1)</script>` + "\r\n" +
	`  <template><script src="/lib.js"></script></template><!-- <script src="/lib.js"></script> -->` + "\r\n" +
	`</head><body><img loading='lazy' src="/img/hero.png" style="border: 0"></body></html>` + "\r\n"

// siteOf has every fault at once. Its page has the policy, if that is not "".
func siteOf(t testing.TB, html, policy string) *Site {
	r, run := &replay.Recording{Page: shop + "/"}, &farm.AuditRun{}
	add := func(address, kind, role, content string) *replay.Entry {
		e := &replay.Entry{Method: "GET", URL: address, Status: 200, Header: http.Header{"Content-Type": {kind}}, Body: []byte(content), WaitMS: 80}
		r.Entries, run.Waterfall = append(r.Entries, e), append(run.Waterfall, farm.AuditRequest{URL: address, Type: role, EndMS: 500, RenderBlocking: role == "css"})
		return e
	}
	gzip, _ := coding.Named("gzip")
	document := add(shop+"/", "text/html", "document", string(gzip.Pack([]byte(html))))
	if document.Header.Set("Content-Encoding", "gzip"); policy != "" {
		document.Header.Set(policyHeader, policy)
	}
	add(shop+"/css/site.css", "text/css", "css", "@font-face { font-family: A; src: url(../a.woff2) }\n@font-face { font-display: block }\n")
	add(shop+"/lib.js", "text/javascript", "js", library)
	add(shop+"/img/hero.png", "image/png", "img", photo())
	add("https://ads.example/tag.js", "text/javascript", "js", "track()")
	add("https://fonts.example/b.woff2", "font/woff2", "font", "font").RequestHeader = http.Header{"Origin": {shop}}
	run.Metadata.FinalURL, run.Report.PageStats.ResourceCounts.Font = shop+"/#/home", 1
	run.Report.Metrics = []farm.AuditMetric{{ID: farm.MetricLCP, Value: new(900.0)}}
	hero := []farm.OpportunityResource{{URL: shop + "/img/hero.png", SavingsKB: float64(len(photo())) / 1024 * 0.75}}
	for _, id := range []string{farm.FindingLazyLCP, farm.FindingLateLCP, farm.FindingImageSize} {
		run.Report.Opportunities = append(run.Report.Opportunities, farm.Opportunity{ID: id, Resources: hero})
	}
	run.Report.Diagnostics.LayoutShifts = []farm.LayoutShift{{Cause: "unsized_media", CauseURL: hero[0].URL}}
	s, err := NewSite(r, run)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// made applies a change, and returns the new contents by URL. It checks that the diff gives the same.
func made(t *testing.T, s *Site, c *Change) (Applied, map[string]string) {
	t.Helper()
	a, err := s.Apply(c)
	if err != nil {
		t.Fatal(err)
	}
	root, contents := t.TempDir(), map[string]string{}
	for _, f := range s.files {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(root, s.path(f))), 0o700)
		_ = os.WriteFile(filepath.Join(root, s.path(f)), f.content, 0o600)
	}
	if a.Diff != "" {
		apply := exec.CommandContext(t.Context(), "git", "apply")
		apply.Dir, apply.Stdin = root, strings.NewReader(a.Notes+a.Diff)
		if said, err := apply.CombinedOutput(); err != nil {
			t.Fatalf("the patch of %s does not apply: %s\n%s", c.ID, said, a.Diff)
		}
	}
	for _, e := range a.Entries {
		content, _ := e.Content()
		name := strings.TrimPrefix(strings.TrimPrefix(e.URL, shop), "/")
		if name == "" {
			name = "index.html"
		}
		patched, _ := os.ReadFile(filepath.Join(root, name))
		if contents[e.URL] = string(content); !bytes.Equal(content, patched) && !bytes.Equal(content, a.Files[name]) || e.WaitMS != 80 {
			t.Errorf("%s: what is measured of %s is not what the patch gives", c.ID, name)
		}
	}
	return a, contents
}

func changeOf(t *testing.T, s *Site, id string) *Change {
	t.Helper()
	all := s.Found()
	i := slices.IndexFunc(all, func(c *Change) bool { return c.ID == id })
	if i < 0 {
		t.Fatalf("%s was not found", id)
	}
	return all[i]
}

func TestEachChangeDoesWhatItSaysAndItsPatchApplies(t *testing.T) {
	s := siteOf(t, page, "")
	for id, want := range map[string]struct{ file, has string }{
		"defer-scripts":       {"/", `<SCRIPT defer src="/lib.js"`},
		"defer-script:lib.js": {"/", `<script src="https://ads.example/tag.js">`},
		"inline-css":          {"/", `<style media="screen">@font-face { font-family: A; src: url(/a.woff2) }`},
		"defer-css":           {"/", `<link media="print" onload="this.media='screen'" rel=stylesheet href="css/site.css">`},
		"eager-lcp-image":     {"/", `<img fetchpriority="high" src="/img/hero.png"`},
		"preload-lcp-image":   {"/", "utf-8>\r\n  " + `<link rel="preload" as="image" href="/img/hero.png" fetchpriority="high">` + "\r\n  <link"},
		"optimize-images":     {"/", `src="/img/hero.jpg"`},
		"compress":            {"/lib.js", library},
		"minify":              {"/lib.js", "function price(e){return e.price}"},
		"preconnect":          {"/", `<link rel="preconnect" href="https://fonts.example" crossorigin>`},
		"font-display":        {"/css/site.css", "{ font-display: swap; font-family: A; src: url(../a.woff2) }\n@font-face { font-display: swap }"},
		"reserve-space":       {"/", `<img width="400" height="200" style="height: auto; border: 0" loading='lazy' src="/img/hero.png">`},
		"drop:ads.example":    {"/", "  <script>start(1)</script>"},
	} {
		a, contents := made(t, s, changeOf(t, s, id))
		if !strings.Contains(contents[shop+want.file], want.has) || strings.Count(contents[shop+"/"], "defer src") > 2 {
			t.Errorf("%s made %.600q", id, contents[shop+want.file])
		}
		if e := a.Entries[0]; (e.URL == shop+"/" || id == "compress") && e.Header.Get("Content-Encoding") != "gzip" {
			t.Errorf("%s is not compressed after %s", e.URL, id)
		}
	}
	a, _ := made(t, s, changeOf(t, s, "optimize-images"))
	if size, format, _ := image.DecodeConfig(bytes.NewReader(a.Files["img/hero.jpg"])); format != "jpeg" || size.Width < 200 || size.Width > 201 {
		t.Errorf("an image with four times its pixels became a %s of %+v", format, size)
	}
	if rules := changeOf(t, s, "drop:fonts.example").Rules; len(rules) != 1 || !rules[0].Block || farm.CheckRules(rules) != nil {
		t.Errorf("a third party without a tag gets %+v", rules)
	}
}

func TestWinnersGoTogetherUnlessTheyClash(t *testing.T) {
	s := siteOf(t, page, "")
	together := Together(s.Found())
	_, contents := made(t, s, together)
	for _, left := range []string{"defer-script:lib.js", "defer-css", "font-display", "drop:ads.example"} {
		if slices.Contains(together.Includes, left) {
			t.Errorf("%s is among %v", left, together.Includes)
		}
	}
	if html := contents[shop+"/"]; len(together.Includes) < 9 || !strings.Contains(html, hashesOf([]byte(contents[shop+"/lib.js"]))[1]) || strings.Contains(html, "hero.png") {
		t.Errorf("%v made %s", together.Includes, html)
	}
}

func TestAPolicyStillAllowsWhatIsChanged(t *testing.T) {
	s := siteOf(t, page, "style-src 'self'; script-src 'self' '"+hashesOf([]byte("start(1)"))[0]+"'")
	own, err := s.Own(experiment.Change{ID: "mine", Rules: []farm.Rule{{Match: "/", Replace: []farm.Replacement{{Find: "start(1)", With: "start(2)"}}}}})
	if err != nil {
		t.Fatal(err)
	}
	inline := changeOf(t, s, "inline-css")
	a, _ := made(t, s, Together([]*Change{own, inline}))
	want := "style-src 'self' '" + hashesOf([]byte(inline.styles[0]))[0] + "'; script-src 'self' '" + hashesOf([]byte("start(2)"))[0] + "'"
	if got := a.Entries[0].Header.Get(policyHeader); got != want || !strings.Contains(a.Notes, want) {
		t.Errorf("the policy is %s, and the patch says %q", got, a.Notes)
	}
	if _, contents := made(t, s, changeOf(t, s, "defer-css")); !strings.Contains(contents[shop+"/"], `media="screen"></body>`) {
		t.Errorf("where no handler may run, it made %s", contents[shop+"/"])
	}
}

func TestACallersChangeMustMatchExactlyOnce(t *testing.T) {
	s := siteOf(t, page, "")
	own := func(rule string) (*Change, error) {
		var r farm.Rule
		if err := farm.Decode([]byte(rule), &r); err != nil {
			t.Fatal(err)
		}
		return s.Own(experiment.Change{ID: "mine", Rules: []farm.Rule{r}})
	}
	for rule, says := range map[string]string{
		`{"match": "/", "replace": [{"find": "absent"}]}`:                       "matches nothing",
		`{"match": "/other.js", "block": true}`:                                 "matches nothing",
		`{"match": "/lib.js", "replace": [{"find": "item.price"}]}`:             "stands 100 times",
		`{"match": "/*.js", "respond": {"body": "x"}}`:                          "matches twice",
		`{"match": "/", "replace": [{"find": "start(1)"}, {"find": "art(1)"}]}`: "an earlier one",
	} {
		if _, err := own(rule); !farm.HasCode(err, farm.CodePatchFailed) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v", rule, err)
		}
	}
	c, err := own(`{"match": "/lib.js", "respond": {"body": "less()\n"}}`)
	if err != nil {
		t.Fatal(err)
	}
	if _, contents := made(t, s, c); contents[shop+"/lib.js"] != "less()\n" || !strings.Contains(contents[shop+"/"], hashesOf([]byte("less()\n"))[1]) {
		t.Errorf("a local file made %q", contents)
	}
}

func FuzzChangesToAnyPage(f *testing.F) {
	f.Add(page)
	f.Add(`<base href="//x/"><script src=/lib.js><img src=/img/hero.png width=50%><link rel=stylesheet href=css/site.css media>`)
	f.Fuzz(func(t *testing.T, html string) {
		if html == "" {
			return
		}
		s := siteOf(t, html, "default-src 'self'")
		for _, tag := range s.tags {
			if html[tag.start] != '<' || tag.close < tag.end {
				t.Fatalf("%+v is not where it is said to be", tag)
			}
		}
		for _, c := range s.Found() {
			if _, err := s.Apply(c); err != nil {
				t.Errorf("%s: %v", c.ID, err)
			}
		}
	})
}

func TestInliningFollowsImports(t *testing.T) {
	for top, want := range map[string]string{
		`@import url("deep/a.css"); p {}`:                   "b { background: url(/css/deep/b.png) }\r\n a {} p {}",
		`@import 'deep/a.css'; @import "print.css" print;`:  `@import '/css/deep/a.css'; @import "/css/print.css" print;`,
		`@import 'deep/a.css'; @import url(//x.example/a);`: `@import '/css/deep/a.css'; @import url(https://x.example/a);`,
		`@import "site.css"; p {}`:                          `@import "/css/site.css"; p {}`,
	} {
		s := siteOf(t, page, "")
		sheet := s.named(shop + "/css/site.css")
		sheet.content = []byte(top)
		for name, content := range map[string]string{"deep/a.css": "@import url(b.css); a {}", "deep/b.css": "b { background: url(b.png) }\n", "print.css": ""} {
			address, _ := sheet.address.Parse(name)
			s.files = append(s.files, &file{&replay.Entry{URL: address.String()}, []byte(content), address})
		}
		if _, contents := made(t, s, changeOf(t, s, InlineCSS)); !strings.Contains(contents[shop+"/"], `"screen">`+want+"</style>") {
			t.Errorf("%s became %s", top, contents[shop+"/"])
		}
	}
}

func TestSqueezingASheetKeepsItsValues(t *testing.T) {
	var out strings.Builder
	err := squeezeCSS(nil, &out, strings.NewReader("/*! MIT */\n/* Code */\na :hover , b/**/c {\n  font: 1em \"monospace\" , 'a  b' ;\n  flex: 0 1 0px; width: calc(1px  +  2%)\n}\n"), nil)
	if want := `/*! MIT */ a :hover,b/**/c{font: 1em "monospace",'a  b';flex: 0 1 0px;width: calc(1px + 2%)}`; out.String() != want || err != nil {
		t.Errorf("got %s, %v", out.String(), err)
	}
}
