package sweep_test

import (
	"slices"
	"strings"
	"testing"

	"slowlane/emulation"
	"slowlane/farm/sweep"
)

func TestSidesDifferByOriginOrByPath(t *testing.T) {
	for _, c := range []struct{ page, base, head, wantBase, wantHead string }{
		{"/cart?a=1#x", "https://a.example", "http://b.example:3000/", "https://a.example/cart?a=1#x", "http://b.example:3000/cart?a=1#x"},
		{"https://shop.example/cart", "https://a.example/v1/", "https://a.example/v2", "https://a.example/v1/cart", "https://a.example/v2/cart"},
		{"https://a.example/v1/cart", "https://a.example/v1", "https://b.example/", "https://a.example/v1/cart", "https://b.example/cart"},
		{"https://a.example/v10/", "https://a.example/v1", "https://b.example/", "https://a.example/v1/v10/", "https://b.example/v10/"},
		{"/a%2Fb", "https://a.example/?key=1", "https://u:p@b.example/?key=2", "https://a.example/a%2Fb?key=1", "https://u:p@b.example/a%2Fb?key=2"},
		{"", "https://a.example/old.html?x", "https://a.example/new.html", "https://a.example/old.html?x", "https://a.example/new.html"},
		{"https://a.example/cart", "", "https://b.example/pr/", "https://a.example/cart", "https://b.example/pr/cart"},
	} {
		p := sweep.Plan{URLs: strings.Fields(c.page), Variants: []sweep.Variant{{Name: "base", BaseURL: c.base}, {Name: "head", BaseURL: c.head}}}
		if got := p.LivePages(); p.Check() != nil || !slices.Equal(got, []string{c.wantBase, c.wantHead}) {
			t.Errorf("%+v gave %q, and %v", c, got, p.Check())
		}
	}
}

func TestVariantsAreAListOrNamedInOrder(t *testing.T) {
	for _, text := range []string{
		"variants:\n  - {name: prod, base_url: 'https://a.example/'}\n  - {name: 2024, rules: [{match: /x, respond: {body: 007}}]}",
		"\ufeffVariants:\r\n  prod: {base_url: 'https://a.example/'}\r\n\r\n  2024:\r\n    rules: [{match: /x, respond: {body: 007}}]\r\n",
		`{"variants": {"prod": {"base_url": "https://a.example/"}, "2024": {"rules": [{"match": "/x", "respond": {"body": "007"}}]}}}`,
	} {
		p, _, err := sweep.ParsePlan([]byte(text))
		if err != nil || p.Check() != nil || p.Variants[0].Name != "prod" || p.Variants[1].Name != "2024" || p.Variants[1].Rules[0].Respond.Body != "007" {
			t.Fatalf("%q gave %+v, %v and %v", text, p.Variants, err, p.Check())
		}
		if columns, _ := p.Columns(6, true); columns[0].Conditions.NetworkEngine != emulation.EngineLink {
			t.Errorf("a slower server would hide under %s", columns[0].Conditions.NetworkEngine)
		}
	}
	for text, says := range map[string]string{
		"variants: [{name: a}]":                                      "from 2 to 25",
		"variants: [{name: a}, {name: A}]":                           "given twice",
		"variants: [{name: a}, {base_url: 'https://b.example'}]":     "variants[1]: its name",
		"variants: [{name: a}, {name: b, base_url: b.example}]":      "variants[1]: base_url",
		"variants: [{name: a}, {name: b, rules: [{match: /x}]}]":     "variants[1]: rules[0]",
		"variants: {a: , b: }\nusers: [1, 5]":                        "load steps",
		"variants: {a: , b: }\ncompare: {metrics: [order.duration]}": "compare",
		"compare: {strict: true}":                                    "no variants",
	} {
		p, _, err := sweep.ParsePlan([]byte("urls: [https://a.example/]\n" + text))
		if err == nil {
			err = p.Check()
		}
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
