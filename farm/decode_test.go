package farm

import (
	"net/url"
	"strings"
	"testing"
)

func TestDecodeNamesTheFieldAndTheRemedy(t *testing.T) {
	for body, want := range map[string]string{
		`{"cpu_rte": 4}`:                  `unknown_field unknown field "cpu_rte" Did you mean "cpu_rate"?`,
		`{"CPU_RATE": 4}`:                 `Did you mean "cpu_rate"?`,
		`{"ttl": 4}`:                      `Did you mean "ttl_s"?`,
		`{"viewport": {"with": 1}}`:       `"viewport.with" Did you mean "width"?`,
		`{"zzzzzzzzzzzz": 1}`:             `" Known: cpu_rate,`,
		`{"cpu_rate": "fast"}`:            `cpu_rate must be a number, not "fast" CPU slowdown from 1 to 6`,
		`{"cpu_rate": "4"}`:               `must be a number`,
		`{"cpu_rate": 1e999}`:             `must be a number`,
		`{"cpu_engine": 1}`:               `Use one of: cdp, governor`,
		`{"viewport": {"width": 1.5}}`:    `viewport.width must be a whole number`,
		`{"labels": {"a": 1}}`:            `labels.a must be a string`,
		`[]`:                              `the request must be an object`,
		`{"cpu_rate": 4} {"cpu_rate": 5}`: `invalid_json`,
		`cpu_rate=4`:                      `invalid_json`,
	} {
		err := Decode([]byte(body), &OpenRequest{})
		if err == nil {
			t.Errorf("%s was accepted", body)
		} else if e := AsError(err); !strings.Contains(e.Code+" "+e.Message+" "+e.Hint, want) || e.Status != 400 {
			t.Errorf("%s: got %+v, want %q", body, e, want)
		}
	}
}

func TestEverySpellingDecodesAlike(t *testing.T) {
	var strict, loose, query OpenRequest
	for _, err := range []error{
		Decode([]byte("\uFEFF{\r\n\"cpu_rate\": 4, \"network\": \"3\", \"reserve_cpu\": true, \"url\": null,\r\n\"viewport\": {\"width\": 6e1, \"height\": 7}}\r\n"), &strict),
		DecodeLoose([]byte(`{"cpu_rate": "4", "network": "3", "reserve_cpu": "true", "viewport": "{\"width\": \"60\", \"height\": 7}"}`), &loose),
		DecodeQuery(url.Values{"cpu_rate": {"4"}, "network": {"3"}, "reserve_cpu": {"true"}, "viewport": {`{"width":60,"height":7}`}}, &query),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if *strict.CPURate != 4 || strict.Viewport.Width != 60 || Fingerprint(strict) != Fingerprint(loose) || Fingerprint(strict) != Fingerprint(query) {
		t.Errorf("got %+v, %+v and %+v", strict, loose, query)
	}
}

func TestAQueryGivesAListInAnyUsualWay(t *testing.T) {
	for _, values := range [][]string{{"lcp, tbt"}, {"lcp", "tbt"}, {`["lcp", "tbt"]`}} {
		var got struct {
			Metrics []string `json:"metrics"`
		}
		if err := DecodeQuery(url.Values{"metrics": values}, &got); err != nil || strings.Join(got.Metrics, " ") != "lcp tbt" {
			t.Errorf("%q gave %q, %v", values, got.Metrics, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"cpu_rate": "4", "labels": {"a": "b"}, "viewport": "{\"width\": 1}"}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, decode := range []func([]byte, any) error{Decode, DecodeLoose} {
			if err := decode([]byte(body), &OpenRequest{}); err != nil && (AsError(err).Status != 400 || AsError(err).Hint == "" || len(err.Error()) > 2000+len(body)) {
				t.Fatalf("got %+v", AsError(err))
			}
		}
	})
}
