package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// secretParts mark a name wherever they stand in it, and secretWords only as whole words.
	secretParts = []string{"passw", "passphrase", "passcode", "pwd", "secret", "token", "apikey", "credential", "authorization", "signature",
		"cookie", "csrf", "xsrf", "sessid", "samlresponse", "assertion", "cardnumber", "privatekey", "accesskey", "bypass"}
	secretWords = []string{"pin", "pass", "pw", "otp", "totp", "auth", "jwt", "bearer", "cvv", "cvc", "ssn", "hmac"}
	// doubtfulWords name harmless things too, as in code=DE or key=color.
	doubtfulWords = []string{"key", "code", "session", "sessionid", "sid", "sig", "ticket", "verifier"}
	// harmlessWords say what else such a name means.
	harmlessWords = []string{"sort", "order", "cache", "partition", "primary", "foreign", "zip", "postal", "post", "area", "country", "language",
		"locale", "currency", "color", "error", "status", "product", "item", "promo", "coupon", "discount"}
	// readable matches the values that people make up: price_asc, NOT_FOUND, UNAUTHENTICATED, ArrowDown, PROJ-1234 and SUMMER25.
	readable = regexp.MustCompile(`^([a-z]+(_[a-z]+)+|[A-Z]+(_[A-Z]+)+|[A-Z]{10,20}|([A-Z][a-z]{2,}){1,2}|[A-Z]{2,6}-\d{1,5}|[A-Z]{4,10}\d\d)$`)
	// lookAlikes hold a secret part, and mean something else.
	lookAlikes = strings.NewReplacer("secretar", "", "tokeniz", "", "tokenis", "")

	wordOfName = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
)

// minDoubtful is the length from which the value under a doubtful name is a secret.
const minDoubtful = 6

func isSecretName(name string) bool {
	joined := lookAlikes.Replace(separators.Replace(strings.ToLower(name)))
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(joined, part) }) || hasWord(name, secretWords)
}

func hasWord(name string, words []string) bool {
	return slices.ContainsFunc(wordOfName.FindAllString(name, -1), func(word string) bool { return slices.Contains(words, strings.ToLower(word)) })
}

// IsSecret judges the value of a named field.
func (r *Redactor) IsSecret(name, value string) bool {
	if slices.Contains([]string{"", "true", "false", "null", Mask, maskInURL}, value) {
		return false
	}
	if known := r.values(); known.all[value] || len(known.headerNames) > 0 && slices.Contains(known.headerNames, headerLabel(name)) {
		return true
	}
	if isSecretName(name) {
		return !isCount(name, value)
	}
	return len(value) >= minDoubtful && hasWord(name, doubtfulWords) && !hasWord(name, harmlessWords) && (!readable.MatchString(value) || isSecretName(value))
}

// isCount reports a field such as total_tokens: 512.
func isCount(name, value string) bool {
	return isNumber(value) && hasWord(name, []string{"tokens", "count"})
}
