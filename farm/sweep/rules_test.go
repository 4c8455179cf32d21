package sweep

import (
	"reflect"
	"strings"
	"testing"

	"slowlane/farm"
)

func TestRulesAreReadInEveryFormThatPeopleWrite(t *testing.T) {
	want := []farm.Rule{{Match: "/app.js", Replace: []farm.Replacement{{Find: "007", With: "true"}}}}
	for _, text := range []string{
		"- match: /app.js\n  replace: [{find: 007, with: true}]\n",
		"\ufeffRules:\r\n\r\n- match: /app.js\r\n  replace: [{find: 007, with: true}]\r\n",
		"{match: /app.js, replace: [{find: 007, with: true}]}",
		`[{"match": "/app.js", "replace": [{"find": "007", "with": "true"}]}]`,
	} {
		if got, err := ParseRules([]byte(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for text, says := range map[string]string{
		"": "no rules",
		"- {match: /a, block: true}\n- {match: /b, block: true, hang: true}\n": "line 2: rules[1]: a rule has one action",
		"- {match: /a, blok: true}\n":                                          `unknown field "rules[0].blok"`,
		"{block: true}":                                                        "rules[0]: its match",
	} {
		if _, err := ParseRules([]byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v, want %s", text, err, says)
		}
	}
}

func FuzzParseRules(f *testing.F) {
	f.Add("- {match: third-party, respond: {status: 503, headers: {a: 1}}}")
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := ParseRules([]byte(text))
		if err != nil && farm.AsError(err).Code == farm.CodeInternal || err == nil && farm.CheckRules(rules) != nil {
			t.Errorf("%q gave %+v, %v", text, rules, err)
		}
	})
}
