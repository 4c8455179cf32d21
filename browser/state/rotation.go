package state

import (
	"net/url"
	"regexp"
	"strings"
)

const (
	// maxNoted bounds the words, and the names of cookies, that are remembered of a copy's traffic.
	maxNoted = 50_000
	// maxWord is the length at which a word is cut. A token's start tells it from any other.
	maxWord = 64
)

// traffic is what a copy has exchanged with servers.
type traffic struct {
	called bool            // a script has made a request
	sent   map[string]bool // the words in such requests
	set    map[string]bool // the names of the cookies that responses have set
}

var word = regexp.MustCompile(`[0-9A-Za-z]+`)

func wordsOf(text string) map[string]bool {
	if plain, err := url.QueryUnescape(text); err == nil {
		text = plain
	}
	words := map[string]bool{}
	for _, w := range word.FindAllString(text, -1) {
		words[strings.Clone(w[:min(len(w), maxWord)])] = true
	}
	return words
}

// requestEvent is what is read of Network.requestWillBeSent.
type requestEvent struct {
	Type    string `json:"type"`
	Request struct {
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		Body    string            `json:"postData"`
	} `json:"request"`
}

func (t *traffic) noteRequest(e requestEvent) {
	if e.Type != "Fetch" && e.Type != "XHR" {
		return
	}
	t.called = true
	_, query, _ := strings.Cut(e.Request.URL, "?")
	texts := []string{query, e.Request.Body}
	for name, value := range e.Request.Headers {
		if name = strings.ToLower(name); name == "authorization" || strings.HasPrefix(name, "x-") {
			texts = append(texts, value)
		}
	}
	for _, text := range texts {
		for w := range wordsOf(text) {
			if len(t.sent) < maxNoted {
				t.sent[w] = true
			}
		}
	}
}

// noteCookies takes the Set-Cookie headers of a response, one on each line.
func (t *traffic) noteCookies(lines string) {
	for line := range strings.Lines(lines) {
		if name, _, _ := strings.Cut(line, "="); len(t.set) < maxNoted {
			t.set[strings.TrimSpace(name)] = true
		}
	}
}

// wasRotated reports whether a stored value has had a token replaced: the page has called a server, and a
// word that it sent there, or that is named as a secret, has made way for a new one.
func (c *Copy) wasRotated(name, old, now string) bool {
	secrets := &c.keeper.browser.Secrets
	before, after := wordsOf(old), wordsOf(now)
	public, stillSecret := wordsOf(secrets.Field(name, old)), secrets.Field(name, now) != now
	gained := false
	for w := range after {
		gained = gained || !before[w] && w != "null" && w != "undefined"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range before {
		if gained && !after[w] && (c.traffic.sent[w] || c.traffic.called && !public[w] && stillSecret) {
			return true
		}
	}
	return false
}
