// Package redact takes secrets out of what the farm records and shows. It knows a secret by its place (a
// URL's user and password), by its name (access_token, pin), by its form (a JWT, a Bearer credential), or
// because it was told the value. A nil *Redactor knows no values, and does all the rest.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask stands in for a secret. In a URL or a form it has no brackets, so that the URL stays valid.
const (
	Mask      = "[redacted]"
	maskInURL = "redacted"
)

// Limits on the values that a Redactor is told, and on those that it notices. The oldest make room.
const (
	maxValues     = 200
	minValueBytes = 3
	maxValueBytes = 8 << 10
)

// Redactor hides secrets. The zero value is ready, and safe for concurrent use.
type Redactor struct {
	mu sync.Mutex
	// These are apart, so that a page's many tokens push out no password.
	told, noticed, headerNames []string
	// index is nil while it is out of date.
	index atomic.Pointer[values]
}

// values are the secrets that a Redactor knows.
type values struct {
	all         map[string]bool
	headerNames []string
	// spellings hides those of the values that no innocent text would hold. It is nil if there are none.
	spellings *strings.Replacer
}

func (r *Redactor) values() values {
	if r == nil {
		return values{}
	}
	if index := r.index.Load(); index != nil {
		return *index
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	index := values{all: map[string]bool{}, headerNames: slices.Clone(r.headerNames)}
	var spellings, pairs []string
	for _, v := range slices.Concat(r.told, r.noticed) {
		index.all[v] = true
		if !plainWord.MatchString(v) {
			spellings = append(spellings, spellingsOf(v)...)
		}
	}
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) })
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, maskInURL)
	}
	if len(pairs) > 0 {
		index.spellings = strings.NewReplacer(pairs...)
	}
	r.index.Store(&index)
	return index
}

// plainWord matches a value such as admin or 1234, which is a secret only as the whole value of a field.
var plainWord = regexp.MustCompile(`^([A-Z]?[a-z]{0,11}|\d{1,7}|.{1,5})$`)

// Learn makes r hide a value wherever it turns up.
func (r *Redactor) Learn(value string) { r.add(&r.told, value) }

func (r *Redactor) add(list *[]string, value string) {
	if len(value) < minValueBytes || len(value) > maxValueBytes {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(*list, value) {
		*list = append((*list)[max(0, len(*list)-maxValues+1):], strings.Clone(value))
		r.index.Store(nil)
	}
}

// spellingsOf lists how pages write a value in URLs, forms and JSON.
func spellingsOf(value string) []string {
	form := url.QueryEscape(value)
	component := strings.NewReplacer("+", "%20", "%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(form)
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	all := []string{
		value, form, component, url.PathEscape(value), strings.NewReplacer("%2A", "*", "~", "%7E").Replace(form),
		quoted.String()[1 : quoted.Len()-2], base64.RawStdEncoding.EncodeToString([]byte(value)),
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// LearnURL makes r hide the password and the secret parameters of a URL wherever they turn up.
func (r *Redactor) LearnURL(address string) {
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	shown := Text(address)
	learn := func(value string) {
		if !strings.Contains(shown, value) { // else hiding it would garble the address
			r.Learn(value)
		}
	}
	if password, ok := u.User.Password(); ok {
		learn(password)
		learn(u.User.Username() + ":" + password)
	}
	for _, part := range []string{u.RawQuery, u.EscapedFragment()} {
		fields, _ := url.ParseQuery(part) // the fields that do parse
		for name, all := range fields {
			if isSecretName(name) {
				learn(all[0])
			}
		}
	}
}

// minOpaqueHeader is the length from which the value of a header with any name is taken for a credential.
const minOpaqueHeader = 12

// LearnHeaders makes r hide the credentials in the headers that a user has given, and any value under their names.
func (r *Redactor) LearnHeaders(headers map[string]string) {
	for name, value := range headers {
		r.add(&r.headerNames, headerLabel(name))
		switch {
		case strings.EqualFold(name, "cookie"):
			for pair := range strings.SplitSeq(value, ";") {
				_, content, _ := strings.Cut(pair, "=")
				r.Learn(content)
			}
		case isSecretName(name):
			r.Learn(value[strings.LastIndex(value, " ")+1:]) // without its scheme
		case len(value) >= minOpaqueHeader && !strings.ContainsAny(value, " /.,"):
			r.Learn(value)
		}
	}
}

// headerLabel is how a header's name is remembered. add would pass over a short one by itself.
func headerLabel(name string) string { return "header " + strings.ToLower(name) }

// Field returns the value of a named field, such as an entry of a page's storage, as it may be shown.
func (r *Redactor) Field(name, value string) string {
	if r.IsSecret(name, value) {
		return Mask
	}
	return r.Body(value)
}

// minSocketToken is above the length of the names of subprotocols that have a version, such as v10.stomp.
const minSocketToken = 20

// Header returns a header's value as it may be shown. Cookies keep their names and attributes.
func (r *Redactor) Header(name, value string) string {
	hide := func(pair string) string { return pair[:strings.Index(pair, "=")+1] + Mask }
	switch strings.ToLower(name) {
	case "cookie":
		pairs := strings.Split(value, "; ")
		for i, pair := range pairs {
			pairs[i] = hide(pair)
		}
		return strings.Join(pairs, "; ")
	case "sec-websocket-protocol": // the only header in which a page can send a socket's token
		protocols := strings.Split(value, ", ")
		for i, protocol := range protocols {
			if isOpaque(protocol) && len(protocol) >= minSocketToken || i > 0 && isSecretName(protocols[i-1]) {
				protocols[i] = Mask
			}
		}
		return r.Text(strings.Join(protocols, ", "))
	case "set-cookie":
		pair, _, _ := strings.Cut(value, ";")
		return hide(pair) + value[len(pair):]
	}
	return r.Field(name, value)
}

// Told lists the values that r has learnt.
func (r *Redactor) Told() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.told)
}
