package redact

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// userInfo also takes a password with a bare / or #, as a mistyped URL has, but not a port and a path.
	userInfo = regexp.MustCompile(`(\w://)(?:[^\s/?#"<>\\]*|[\w.%+-]*:\d*[^\s\d/?#"<>\\,;)'][^\s"<>\\@]*)@`)
	// bareUserInfo is that of an address without its scheme, as an error quotes one.
	bareUserInfo = regexp.MustCompile(`"([\w.%-]+):[^\s/"]+@([\w.-]+[:/"])`)
	pathSession  = regexp.MustCompile(`(?i)(;jsessionid=)[\w.!-]+`)
	credential   = regexp.MustCompile(`\b(Bearer|Basic) ([\w.~+/-]{5,}[\w+/-]=*)`)
	webToken     = regexp.MustCompile(`\beyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*`)

	// A field of a URL or a form; of JSON or a logged object, also within a string; and of a multipart body.
	formField      = regexp.MustCompile(`(?:^|[?&#;\s"'(,])([\w.%\[\]-]{1,100})=([^&#;\s"<>\\]+)`)
	objectField    = regexp.MustCompile(`([\w.-]{1,100})(?:["']?\s*:\s*"((?:[^"\\]|\\.)*)|\\"\s*:\s*\\"([^"\\]*)|'?\s*:\s*'([^']*)|"\s*:\s*(\d+))`)
	multipartField = regexp.MustCompile(`name="([^"]*)"\r\n\r\n([^\r]*)`)
	// xmlField is an element that holds only text.
	xmlField = regexp.MustCompile(`<(?:[\w.-]+:)?([\w.-]{1,100})(?:\s[^<>]*)?>(?:<!\[CDATA\[([^\]]*)\]\]>|([^<]+))</`)
	// afterURL is what follows a URL in a stack or a sentence.
	afterURL = regexp.MustCompile(`((:\d+){1,2}\)?|[:,.)'])$`)
)

// maxNesting is how deep a URL within a URL's parameter is followed.
const maxNesting = 3

// Text returns a URL, a message or a stack without the secrets that can be known without their values.
func Text(s string) string { return (*Redactor)(nil).Text(s) }

// Text returns a URL, a message or a stack as it may be shown.
func (r *Redactor) Text(s string) string { return r.text(s, 0) }

func (r *Redactor) text(s string, nesting int) string {
	s = r.Known(s) // first, since a pattern could cut a value in two
	// Most text has none of these marks, and looking for one costs far less than its pattern.
	if strings.Contains(s, "@") {
		s = withoutUserInfo(s)
	}
	if strings.Contains(s, "=") {
		if strings.Contains(s, ";") {
			s = pathSession.ReplaceAllString(s, "${1}"+maskInURL)
		}
		s = replaceFields(formField, s, func(name, value string) string { return r.formValue(name, value, nesting) })
	}
	if strings.ContainsAny(s, `"'`) {
		s = replaceFields(multipartField, replaceFields(objectField, s, r.quotedValue), r.quotedValue)
	}
	if strings.Contains(s, "</") {
		s = replaceFields(xmlField, s, r.elementValue)
	}
	if strings.Contains(s, "Bearer ") || strings.Contains(s, "Basic ") {
		s = replaceFields(credential, s, credentialValue)
	}
	return s
}

// Known hides only the values that r has been told, and JWTs. It is for code, in which token=t is no secret.
func (r *Redactor) Known(s string) string {
	if spellings := r.values().spellings; spellings != nil {
		s = spellings.Replace(s)
	}
	if strings.Contains(s, "eyJ") {
		s = webToken.ReplaceAllString(s, maskInURL)
	}
	return s
}

// prose matches the word in "Basic Membership" or "Bearer bonds".
var prose = regexp.MustCompile(`^[A-Za-z][a-z]{0,15}(-[A-Za-z][a-z]+)?$`)

func credentialValue(scheme, value string) string {
	plain, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "=")) // what is no base64 has no colon
	if prose.MatchString(value) || scheme == "Basic" && !bytes.Contains(plain, []byte(":")) {
		return value
	}
	return Mask
}

var (
	namedTag     = regexp.MustCompile(`(?i)<(?:meta|input)\b[^<>]*>`)
	tagName      = regexp.MustCompile(`(?i)\sname=["']?([^"'\s>]+)`)
	tagAttribute = regexp.MustCompile(`(?i)\s(content|value)=(?:"([^"]*)|'([^']*))`)
)

// HTML returns a page's source as it may be shown: Text, and without the secrets of its meta tags and fields.
func (r *Redactor) HTML(source string) string { return r.Text(r.Tags(source)) }

// Tags hides only the secrets of a page's meta tags and fields.
func (r *Redactor) Tags(source string) string {
	return namedTag.ReplaceAllStringFunc(source, func(tag string) string {
		name := tagName.FindStringSubmatch(tag)
		if name == nil {
			return tag
		}
		return replaceFields(tagAttribute, tag, func(_, value string) string { return r.quotedValue(name[1], value) })
	})
}

var maskedField = regexp.MustCompile(`[?&#;]([^?&#;=]+)=` + maskInURL + `(?:-\w+)?(?:[&#]|$)`)

// WasRedacted reports whether an address has a mask in place of a secret, and so leads somewhere else.
func WasRedacted(address string) bool {
	return slices.ContainsFunc(maskedField.FindAllStringSubmatch(address, -1), func(field []string) bool {
		name := unescape(field[1])
		return isSecretName(name) || hasWord(name, doubtfulWords)
	})
}

func withoutUserInfo(s string) string {
	s = userInfo.ReplaceAllString(s, "$1")
	if strings.Contains(s, `"mailto:`) {
		return s
	}
	return bareUserInfo.ReplaceAllString(s, `"$2`)
}

func (r *Redactor) formValue(name, value string, nesting int) string {
	whole, after := unescape(value), afterURL.FindString(value)
	value = strings.TrimSuffix(value, after)
	plain := unescape(value)
	if r.IsSecret(unescape(name), plain) || r.IsSecret("", whole) {
		return maskInURL + after
	}
	if nesting == maxNesting {
		return value + after
	}
	switch shown := r.text(plain, nesting+1); {
	case shown == plain:
		return value + after
	case plain == value:
		return shown + after
	default:
		return url.QueryEscape(shown) + after
	}
}

func (r *Redactor) quotedValue(name, value string) string {
	if r.IsSecret(name, value) {
		return Mask
	}
	return value
}

// elementValue leaves HTML's code alone.
func (r *Redactor) elementValue(name, value string) string {
	if strings.EqualFold(name, "code") {
		return value
	}
	return r.quotedValue(name, value)
}

func unescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}

// replaceFields rewrites the values of the fields that pattern finds. Its first group is the name, and
// the last one that took part is the value.
func replaceFields(pattern *regexp.Regexp, s string, rewrite func(name, value string) string) string {
	var out strings.Builder
	done := 0
	for _, at := range pattern.FindAllStringSubmatchIndex(s, -1) {
		last := len(at) - 2
		for at[last] < 0 {
			last -= 2
		}
		out.WriteString(s[done:at[last]])
		out.WriteString(rewrite(s[at[2]:at[3]], s[at[last]:at[last+1]]))
		done = at[last+1]
	}
	return out.String() + s[done:]
}
