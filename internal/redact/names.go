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

	wordOfName = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
)

// minDoubtful is the length from which the value under a doubtful name is a secret.
const minDoubtful = 6

func isSecretName(name string) bool {
	joined := separators.Replace(strings.ToLower(name))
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
	return slices.Contains(r.values().all, value) || isSecretName(name) || len(value) >= minDoubtful && hasWord(name, doubtfulWords)
}
