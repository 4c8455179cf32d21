package redact

import (
	"net/url"
	"regexp"
	"strings"
)

// A page uses one token in many places: in a header, in its storage under any name, in a log. These
// methods take the token from a place where its name gives it away, so that it is hidden in the others too.

// minOpaque is the length from which a value is unlike any innocent text.
const minOpaque = 12

// isOpaque reports whether a value looks made by a program, and so may be replaced wherever it stands.
func isOpaque(value string) bool {
	return len(value) >= minOpaque && !strings.ContainsAny(value, " \t\n,\"{") && !strings.Contains(value, "://") && !readable.MatchString(value) &&
		strings.ContainsAny(value[1:], "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
}

func (r *Redactor) notice(name, value string) {
	if isOpaque(value) && (isSecretName(name) || hasWord(name, []string{"session", "sessionid", "sid"})) {
		r.add(&r.noticed, value)
	}
}

// NoticeHeader takes the tokens of a header that a page has sent or received.
func (r *Redactor) NoticeHeader(name, value string) {
	switch name = strings.ToLower(name); name {
	case "set-cookie":
		value, _, _ = strings.Cut(value, ";")
		fallthrough
	case "cookie":
		for pair := range strings.SplitSeq(value, "; ") {
			cookie, content, _ := strings.Cut(pair, "=")
			r.notice(strings.ReplaceAll(strings.ToLower(cookie), "cookie", ""), content)
		}
	default:
		r.notice(name, value[strings.LastIndex(value, " ")+1:]) // without its scheme
	}
}

// NoticeRequest takes the tokens in the address and the body of a page's request.
func (r *Redactor) NoticeRequest(address string, body []byte) {
	_, query, _ := strings.Cut(address, "?")
	r.noticeForm(query)
	if len(body) == 0 || body[0] != '{' {
		r.noticeForm(string(body))
		return
	}
	rewriteJSON(body, func(path []string, value string) string {
		r.notice(path[len(path)-1], value)
		return value
	})
}

func (r *Redactor) noticeForm(form string) {
	fields, _ := url.ParseQuery(form) // the fields that do parse
	for name, all := range fields {
		r.notice(name, all[0])
	}
}

// NoticeContent takes the tokens in a page, JSON or XML: in objects, elements, assignments and the addresses that it holds.
func (r *Redactor) NoticeContent(content string) {
	for _, pattern := range []*regexp.Regexp{objectField, formField, assignment, xmlField} {
		replaceFields(pattern, content, func(name, value string) string {
			r.notice(name, value)
			return ""
		})
	}
}

var assignment = regexp.MustCompile(`([\w-]{1,100})\s*=\s*["']([^"'\s]*)`)
