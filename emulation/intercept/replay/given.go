package replay

import (
	"bytes"
	"strings"
)

// minGiven is the length from which a word with a digit is not in an answer by chance.
const minGiven = 6

func endsWord(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
}

// markGiven finds the fields whose values the page did not make up, but took from an earlier answer. They name
// something, such as a product, however random they look. The candidates are in the order of their requests.
func markGiven(candidates []*candidate) {
	wordsOf := func(name, value string) (words []string) {
		if name == "path" { // Nothing else in it may differ.
			value = strings.Join(stamp.FindAllString(value, -1), " ")
		}
		for word := range strings.FieldsFuncSeq(value, endsWord) {
			if len(word) >= minGiven && strings.ContainsAny(word, "0123456789") && !passingName.MatchString(lastName(name)) {
				words = append(words, word)
			}
		}
		return words
	}
	// seen has every such word of any request, and whether an answer has held it so far.
	seen, last := map[string]bool{}, 0
	for i, c := range candidates {
		for name, value := range c.fields {
			for _, word := range wordsOf(name, value) {
				seen[word], last = false, i
			}
		}
	}
	for i, c := range candidates {
		c.given = map[string]bool{}
		for name, value := range c.fields {
			for _, word := range wordsOf(name, value) {
				c.given[name] = c.given[name] || seen[word]
			}
		}
		if kind := c.Type(); i < last && (c.IsHTML() || strings.Contains(kind, "json") || strings.Contains(kind, "script") || strings.HasSuffix(kind, "/xml")) {
			content, _ := c.Content() // as far as it came
			for word := range bytes.FieldsFuncSeq(content, endsWord) {
				if was, isAsked := seen[string(word)]; isAsked && !was {
					seen[string(word)] = true
				}
			}
		}
	}
}
