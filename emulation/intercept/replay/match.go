package replay

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"slowlane/internal/weburl"
)

// A page does not ask for the same things twice: its addresses and bodies hold times, random numbers and
// tokens. So a request is taken apart into fields, and is answered by a recorded one for the same path that
// differs only in fields of that kind. A value that the site has given the page is never of that kind.
// Any other difference may mean another answer, and so is a miss.

// maxFields bounds those that are told apart in one request.
const maxFields = 2000

// question is a request, taken apart.
type question struct {
	// place is its method, origin and path, without what is random in them.
	place  string
	fields map[string]string
	// given has, for a recorded one, the fields that hold what an earlier answer did.
	given map[string]bool
}

var (
	// stamp is what a clock or a generator puts into a text: a date, a UUID, a long fraction, or the seconds,
	// milliseconds or microseconds of a time from 2017 to 2049.
	stamp = regexp.MustCompile(`(?i)\d{4}-\d\d-\d\dT[\d:.]{5,}(Z|[+-][\d:]+)?|\b` + uuid.String() + `\b|\d*\.\d{7,}|(?:\b|_)(1[5-9]|2[0-4])\d{8}(\d{3}){0,2}(\.\d+)?\b`)
	uuid  = regexp.MustCompile(`(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}`)
	token = regexp.MustCompile(`^[\w.+/=-]{8,}$`)
	// scrambled has letters among its digits, as no word with a number after it has.
	scrambled = regexp.MustCompile(`\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]|^\d+[A-Za-z]+$`)
	number    = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

	passingName = regexp.MustCompile(`(?i)^(_+|_?t|_?ts|_?cb|_?r|_?dc|_rsc|z|now|ord|seed|callback|jsonp)$|time(stamp)?$|rand|^rnd|nonce|cache_?bust|nocache|^bust|csrf|xsrf|(request|req|trace|span|session|client|visitor|correlation|connection|anonymous|view)[_-]?id$`)
	namingName  = regexp.MustCompile(`(?i)(ids?|sku|page|offset|limit|hash|slug|name|query|zip|code|price|q)$`)
	counterName = regexp.MustCompile(`(?i)^(n|i|c|seq|since|after|cursor|poll|count|counter|tick|last|attempt)$`)
)

func questionOf(method, address string, header http.Header, posted []byte) question {
	address, _, _ = strings.Cut(address, "#")
	address, query, _ := strings.Cut(address, "?")
	origin := weburl.Origin(address)
	_, path, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
	path, _, _ = strings.Cut(path, ";jsessionid=")
	q := question{place: method + " " + origin + "/" + stamp.ReplaceAllString(path, "*"), fields: map[string]string{"path": path, "range": header.Get("Range")}}
	q.addForm("query", query)

	var tree any
	decoder := json.NewDecoder(bytes.NewReader(posted))
	decoder.UseNumber()
	switch kind, params, _ := mime.ParseMediaType(header.Get("Content-Type")); {
	case len(posted) == 0:
	case json.Valid(posted) && decoder.Decode(&tree) == nil:
		q.addJSON("body", tree)
	case kind == "application/x-www-form-urlencoded":
		q.addForm("body", string(posted))
	case params["boundary"] != "":
		q.fields["body"] = strings.ReplaceAll(string(posted), params["boundary"], "")
	default:
		q.fields["body"] = string(posted)
	}
	return q
}

func (q question) add(name, value string) {
	if _, known := q.fields[name]; !known && len(q.fields) >= maxFields {
		name = "rest"
	}
	if earlier, repeated := q.fields[name]; repeated {
		value = earlier + "," + value
	}
	q.fields[name] = value
}

func (q question) addForm(prefix, form string) {
	for pair := range strings.SplitSeq(form, "&") {
		name, value, named := strings.Cut(pair, "=")
		if !named { // as in app.js?1700000000000
			name, value = "", pair
		}
		if plain, err := url.QueryUnescape(value); err == nil {
			value = plain
		}
		if pair != "" {
			q.add(prefix+"."+name, value)
		}
	}
}

func (q question) addJSON(name string, value any) {
	switch v := value.(type) {
	case map[string]any:
		if len(q.fields)+len(v) <= maxFields && len(name) < 200 {
			for key, inner := range v {
				q.addJSON(name+"."+key, inner)
			}
			return
		}
	case []any:
		if len(q.fields)+len(v) <= maxFields && len(name) < 200 {
			for i, inner := range v {
				q.addJSON(name+"["+strconv.Itoa(i)+"]", inner)
			}
			return
		}
	case string:
		q.fields[name] = v
		return
	}
	text, _ := json.Marshal(value) // it came from JSON
	q.fields[name] = string(text)
}

// likeness says how a request differs from a recorded one.
type likeness struct {
	// telling counts the fields whose difference may mean another answer, and passing the others that differ.
	telling, passing int
}

// compare holds q against a recorded question. polled says that the page asked for that place again and again.
func (q question) compare(recorded question, polled bool) (l likeness) {
	note := func(name, a, b string) {
		switch {
		case a == b:
		case isPassing(name, a, b, recorded.given[name]), polled && counterName.MatchString(lastName(name)):
			l.passing++
		default:
			l.telling++
		}
	}
	for name, value := range q.fields {
		note(name, value, recorded.fields[name])
	}
	for name, value := range recorded.fields {
		if _, both := q.fields[name]; !both {
			note(name, "", value)
		}
	}
	return l
}

func lastName(field string) string { return field[strings.LastIndex(field, ".")+1:] }

// isPassing reports whether two values of a field differ only as they would from one visit to the next.
func isPassing(field, a, b string, given bool) bool {
	name := lastName(field)
	isWord := func(s string) bool { return s != "" && !strings.ContainsAny(s, "0123456789") && len(s) < 8 }
	switch {
	case name == "range":
		return false
	case strings.Contains(a, "redacted"), strings.Contains(b, "redacted"): // by an export
		return true
	case passingName.MatchString(name):
		return !isWord(a) && !isWord(b) // t=news is no time
	case given, strings.HasPrefix(field, "query.") && namingName.MatchString(name) && uuid.MatchString(a):
		return false
	case stamp.ReplaceAllString(a, "") == stamp.ReplaceAllString(b, ""):
		return true
	case name == "path" || namingName.MatchString(name):
		return false
	case number.MatchString(a) && number.MatchString(b): // Under a real name, such as ean, it names something.
		return len(name) <= 2 && min(len(a), len(b)) >= 4 && max(len(a), len(b)) >= 6
	}
	return token.MatchString(a) && token.MatchString(b) && (scrambled.MatchString(a) || scrambled.MatchString(b))
}
