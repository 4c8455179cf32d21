package savedstate

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const sample = `{
  "cookies": [{"name": "sid", "value": "1", "url": "https://shop.example/cart/view", "sameSite": "lax"}],
  "origins": [{
    "origin": "HTTPS://Shop.example:443/",
    "localStorage": [{"name": "café", "value": "<\ud800>"}],
    "indexedDB": [{"name": "app", "version": 2, "stores": [{"name": "kv", "keyPath": "", "records": [{"value": null}]}]}]
  }]
}
`

const sampleNormalized = `{"version":1,"cookies":[{"name":"sid","value":"1","domain":"shop.example","path":"/cart/","expires":-1,` +
	`"httpOnly":false,"secure":true,"sameSite":"Lax"}],"origins":[{"origin":"https://shop.example",` +
	`"localStorage":[{"name":"café","value":"<\ud800>"}],"indexedDB":[{"name":"app","version":2,` +
	`"stores":[{"name":"kv","keyPath":"","autoIncrement":false,"indexes":[],"records":[{"value":null}]}]}]}]}` + "\n"

func normalize(data []byte) (string, error) {
	s, _, err := Parse(data)
	if err != nil {
		return "", err
	}
	out, err := s.Marshal()
	return string(out), err
}

func TestParseReadsFilesAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{"clean": sample, "BOM": "\ufeff" + sample, "CRLF": crlf, "UTF-16": utf16} {
		if got, err := normalize([]byte(file)); err != nil || got != sampleNormalized {
			t.Errorf("%s: got %s, %v\nwant %s", name, got, err, sampleNormalized)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	cookie := func(fields string) string {
		return `{"cookies": [{"name": "a", "value": "hunter2", "domain": "x.example", ` + fields + `}]}`
	}
	for file, want := range map[string]string{
		"":                                    "not JSON",
		"{\n\"cookies\": [,]}":                "line 2",
		`[{"name": "a"}]`:                     "the state must be an object",
		`{"cookies": [{"value": "hunter2"}]}`: "needs a name",
		`{"cookie": []}`:                      `neither "cookies" nor "origins"`,
		"{\"cookies\": [], \"x\": \"\xe9\"}":  "not UTF-8",
		`{"version": 2, "cookies": []}`:       "version 2",
		cookie(`"domain": ""`):                `cookies[0] ("a"): domain is missing`,
		cookie(`"expires": "tomorrow"`):       "cookies.expires must be a number",
		cookie(`"expires": 1800000000000`):    "in seconds",
		cookie(`"sameSite": "often"`):         "Strict, Lax or None",
		cookie(`"value": "hunter2; b=c"`):     "semicolon",
		`{"origins": [{"origin": "ftp://"}]}`: "like https://shop.example",
		`{"origins": [{"origin": "http://a"}, {"origin": "http://A:80"}]}`:                   "listed twice",
		`{"origins": [{"origin": "http://a", "localStorage": [{"name": "n", "value": 1}]}]}`: "localStorage[0]",
		`{"origins": [{"origin": "http://a", "indexedDB": [{"name": "db"}]}]}`:               "version of 1",
		`{"origins": [` + strings.Repeat("{},", MaxOrigins) + `{}]}`:                         "the limit is 200",
		strings.Repeat(" ", MaxBytes+1):                                                      "larger than 16 MiB",
	} {
		_, _, err := Parse([]byte(file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%.80q) = %v, want %q and no value", file, err, want)
		}
	}
}

func TestParseWarnsOfWhatItDrops(t *testing.T) {
	_, warnings, err := Parse([]byte(`{"credentials": [{}], "origins": [{"origin": "http://a", "opfs": [{}]}]}`))
	if err != nil || len(warnings) != 2 {
		t.Errorf("warnings = %q, %v; want one for passkeys and one for files", warnings, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		once, err := normalize(data)
		if err != nil {
			return
		}
		if _, err := normalize([]byte(once)); err != nil {
			t.Errorf("what Marshal wrote does not parse: %v\n%s", err, once)
		}
	})
}
