package sweep

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/savedstate"
	"slowlane/farm/sweep/results"
)

const home, cart = "https://shop.example/", "https://shop.example/cart"

func TestAListNamesEachLineThatIsNotPlain(t *testing.T) {
	lists := map[string]int{
		home + ",Home": 1, cart + ",cart\n" + cart + "2,other": 1, home + "\n" + cart + ",Cart": 2, home + ";12": 1, cart + "," + home: 1, cart + ",": 1,
		"About,/about-us\nHome," + home: 1, "localhost:3000/cart\tCart\n" + home + "\tHome": 1,
		home + "\t\"Home\n" + cart + "\tCart": 1, "url,note\n" + home + ",\"a\n" + cart + ",b\"": 2, "url,url\n" + home + "," + cart: 2,
		"Pages\n" + home + "\n" + home + "caf\xe9": 3, "/about-us\n/cart": 1,
		"Title\tURL\n\"Best ever\t" + home + "\nMonitor 24\"\t" + cart: 2,
	}
	for _, line := range []string{
		"localhost:3000/cart", "/about-us", "about-us", "cart.html", "products/shoes", "10.0.0.5/cart", "[::1]:3000", "web:8080", "./cart", "?page=2",
		"GET /cart", "shop.example/cart Cart", "/über-uns", "Shop.Example", "/", `"/cart"`, "/cart  # the cart",
	} {
		lists["Pages\n"+line+"\n"+home] = 2
	}
	for text, line := range lists {
		if got, err := ParseURLList([]byte(text), false); err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", line)) {
			t.Errorf("%q gave %q, %v; want line %d", text, got, err, line)
		}
	}
}

func TestARemarkThatLooksLikeARowIsNamed(t *testing.T) {
	list, err := readURLList("Title,URL\n# of orders,"+cart+"\n# "+cart+"\nHome,"+home, true)
	if err != nil || len(list.urls) != 1 || len(list.remarks) != 1 || list.remarks[0].line != 2 {
		t.Errorf("got %+v, %v", list, err)
	}
}

func TestAListKeepsTheCommasOfAURL(t *testing.T) {
	for _, page := range []string{home + "?tags=red,blue", home + "@52.5,13.4,10z", home + "a,b.html", home + ";jsessionid=1", home + "wiki/Washington,_D.C."} {
		if got, err := ParseURLList([]byte("Top pages, May 01/02/2024\n"+page), false); err != nil || !slices.Equal(got, []string{page}) {
			t.Errorf("%s gave %q, %v", page, got, err)
		}
	}
	for text, want := range map[string][]string{
		`"` + cart + `,Cart"`: {cart + ",Cart"}, home + "\n" + cart + ",12": {home, cart + ",12"}, "URL,Home\n" + home + "\n" + cart + ",Cart": {home, cart},
	} {
		if got, err := ParseURLList([]byte(text), false); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestEachLineOfAListIsReadOrNamed(t *testing.T) {
	dir := t.TempDir()
	plan := filepath.Join(dir, "plan.yaml")
	must(t, os.WriteFile(plan, []byte("urls_file: pages.txt"), 0o600))
	line := rapid.OneOf(rapid.StringMatching(`https://a\.example/[a-c]{0,3}`), rapid.StringMatching(`[a-cA/.:-]{1,6}`))
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(line, 1, 4).Draw(t, "lines")
		if err := os.WriteFile(filepath.Join(dir, "pages.txt"), []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		p, _, err := LoadPlan(plan)
		if err != nil && !strings.Contains(err.Error(), "line ") || err == nil && len(p.URLs)+len(p.Notes) != len(lines) {
			t.Fatalf("got %q, %q, %v", p.URLs, p.Notes, err)
		}
	})
}

const (
	sampleRSS = `<rss xmlns:atom="a"><channel><link>https://other.example/</link><image><url>https://other.example/a.png</url><link>https://other.example/</link></image>
<item><title>A&nbsp;B</title><atom:link href="https://other.example/"/><link>` + home + `</link><guid>https://other.example/1</guid></item>
<item><guid>` + cart + `</guid></item></channel></rss>`
	sampleAtom = `<feed xmlns="http://www.w3.org/2005/Atom"><link rel="self" href="https://other.example/"/><id>https://other.example/</id>
<entry><link rel="edit" href="https://other.example/"/><link href="` + home + `"/><source><link href="https://other.example/"/></source></entry>
<entry><link rel="alternate" href="` + cart + `"/></entry></feed>`
)

func TestAFeedIsASitemap(t *testing.T) {
	rdf := `<rdf:RDF xmlns:rdf="r" xmlns="s"><channel><link>https://other.example/</link></channel><item><link>` + home + `</link></item><item><link>` + cart + `</link></item></rdf:RDF>`
	for _, text := range []string{sampleRSS, sampleAtom, rdf, `<?xml version="1.0" encoding="ISO-8859-1"?>` + strings.Replace(rdf, "<item>", "<item><title>caf\xe9</title>", 1)} {
		if m, err := ParseSitemap(strings.NewReader(text)); err != nil || !slices.Equal(m.Pages, []string{home, cart}) {
			t.Errorf("%.10s gave %q, %v", text, m.Pages, err)
		}
	}
}

func TestASitemapNamesAnEntryThatGivesNoPage(t *testing.T) {
	const good = "<url><loc>" + home + "</loc></url>\n"
	for _, text := range []string{
		"<urlset>" + good + "<url><lastmod>2024</lastmod></url></urlset>", "<urlset>" + good + "<loc>" + cart + "</loc></urlset>",
		"<urlset>" + good + "<url>" + cart + "</url></urlset>", "<urlset>" + good + cart + "</urlset>",
		"<urlset><url><loc>" + cart + "</loc>\n" + good + "</url></urlset>", "<urlset>\n<url><loc>" + home + " " + cart + "</loc></url></urlset>",
		"<sitemapindex>\n<sitemap/></sitemapindex>", "<rss><channel>\n<item><guid isPermaLink='false'>1</guid></item></channel></rss>",
		"<feed>\n<entry><link rel='edit' href='" + home + "'/></entry></feed>", "\ncart\n" + home,
	} {
		if m, err := ParseSitemap(strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%q gave %q, %v", text, m, err)
		}
	}
}

func TestQuotedNumbersAndMergesAreRead(t *testing.T) {
	const urls = "urls: " + home + "\n"
	for text, plain := range map[string]string{
		"runs: \"5\"\ncpu_rates: ['1', \"4\"]\nusers: '2'\ndry_run: 'true'": "runs: 5\ncpu_rates: [1, 4]\nusers: 2\ndry_run: true",
		"x-runs: &n 3\nruns: *n":                                                                      "runs: 3",
		"budgets: {network: Slow\u00a04G, lcp: 1}":                                                    "budgets: {network: Slow 4G, lcp: 1}",
		"<<: [{runs: 2, name: 007}, {runs: 3, retries: 1, cache: cold}]\ncache: warm":                 "runs: 2\nname: '007'\nretries: 1\ncache: warm",
		"budgets: [&all {lcp: 1, tbt: 2}, &cart {lcp: 3, <<: *all, url: /cart}, {<<: *cart, tbt: 4}]": "budgets: [{lcp: 1, tbt: 2}, {url: /cart, lcp: 3, tbt: 2}, {url: /cart, lcp: 3, tbt: 4}]",
	} {
		want, err := checkedPlan(urls + plain)
		must(t, err)
		if got, err := checkedPlan(urls + text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v %s", text, err, cmp.Diff(want, got))
		}
	}
	for _, text := range []string{"runs: five", "<<: 5", "<<: {runs: 0}", "name: caf\xe9"} {
		if _, err := checkedPlan(urls + text); err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestRefusalsComeBeforeTheCost(t *testing.T) {
	plan := func(data []byte) error { _, _, err := ParsePlan(data); return err }
	list := func(data []byte) error { _, err := ParseURLList(data, false); return err }
	sitemap := func(data []byte) error { _, err := ParseSitemap(strings.NewReader(string(data))); return err }
	request := func(data []byte) error { return farm.DecodeLoose(data, new(farm.StepsRequest)) }
	state := func(data []byte) error { _, _, err := savedstate.Parse(data); return err }
	budgets := func(data []byte) error { _, err := results.ParseBudgets(data); return err }
	compared := func(data []byte) error { _, err := results.Read(strings.NewReader(string(data))); return err }
	const size, most = 4 << 20, 100 << 20
	for name, c := range map[string]struct {
		read             func([]byte) error
		head, unit, tail string
	}{
		"YAML list": {plan, "urls: [", "a,", "]"}, "YAML lines": {plan, "urls:\n", "- a\n", ""}, "YAML keys": {plan, "", "?\n", ""},
		"YAML tags": {plan, "%TAG ! ", "a", "\n---\nurls: [" + strings.Repeat("!a a,", 50) + "]"}, "JSON plan": {plan, `{"urls": [`, `1,`, "1]}"},
		"YAML merges": {plan, "a: &a {<<: [*a, *a, *a]}\n", " ", ""},
		"URL list":    {list, "", "a\n", ""}, "sitemap": {sitemap, "<urlset><url ", `a=""`, "/>"},
		"steps": {request, `{"steps": [`, "{},", "{}]}"}, "steps in a string": {request, `{"steps": "[`, "{},", `{}]"}`},
		"cookies": {state, `{"cookies": [`, "{},", "{}]}"}, "records": {state, `{"origins": [{"indexedDB": [{"stores": [{"records": [`, "{},", "{}]}]}]}]}"},
		"budgets": {budgets, "[", "{},", "{}]"}, "cells": {compared, `{"cells": [`, "{},", "{}]}"}, "runs": {compared, `{"cells": [{"runs": [`, "{},", "{}]}]}"},
	} {
		data := []byte(c.head + strings.Repeat(c.unit, size/len(c.unit)) + c.tail)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.read(data)
		runtime.ReadMemStats(&after)
		if cost := after.TotalAlloc - before.TotalAlloc; err == nil || cost > most {
			t.Errorf("%s: %d MiB were allocated to say %.100v", name, cost>>20, err)
		}
	}
}

func TestTheLargestSweepFitsAPlan(t *testing.T) {
	p, _, err := ParsePlan([]byte("urls:\n" + strings.Repeat("  - https://shop.example/a-b?ids=1,2\n", MaxRuns)))
	if err != nil || len(p.URLs) != MaxRuns {
		t.Errorf("got %d URLs, %v", len(p.URLs), err)
	}
}

func TestAStepsActionIsReadInAnyLetterCase(t *testing.T) {
	steps, err := ParseSteps([]byte("- {action: Click, target: a}\n- {action: WAIT, value: Saved}\n"))
	if err != nil || steps[0].Action != "click" || steps[1].Action != "wait" || steps[1].Value != "Saved" {
		t.Errorf("got %+v, %v", steps, err)
	}
}
