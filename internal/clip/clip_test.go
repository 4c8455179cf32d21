package clip

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// Each function keeps the longest start of a text that is within its measure, and marks a cut.
func TestKeepsTheLongestStart(t *testing.T) {
	for name, c := range map[string]struct {
		clip func(string, int) string
		size func(string) int
	}{
		"Bytes": {Bytes, func(s string) int { return len(s) }},
		"Chars": {Chars, utf8.RuneCountInString},
		"JSON":  {JSON, jsonSize},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			text, n := rapid.String().Draw(t, "text"), rapid.IntRange(0, 40).Draw(t, "n")
			got := c.clip(text, n)
			if c.size(text) <= n {
				if got != text {
					t.Fatalf("a text that fits became %q", got)
				}
				return
			}
			kept, marked := strings.CutSuffix(got, mark)
			if !marked || !strings.HasPrefix(text, kept) || !utf8.ValidString(kept) || c.size(kept) > n {
				t.Fatalf("got %q", got)
			}
			if _, next := utf8.DecodeRuneInString(text[len(kept):]); c.size(text[:len(kept)+next]) <= n {
				t.Fatalf("%q leaves out a character that fits", got)
			}
		}))
	}
}

// jsonSize is what encoding/json needs for a text, plus what another encoder may add by escaping more.
func jsonSize(text string) int {
	data, _ := json.Marshal(text)
	more := 4*(strings.Count(text, "\b")+strings.Count(text, "\f")) + 3*strings.Count(text, "\ufffd")
	return len(data) - len(`""`) + more
}

func TestTheMarkCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, n := rapid.String().Draw(t, "text"), rapid.IntRange(1, 40).Draw(t, "n")
		chars := []rune(text)
		wantEnd, wantMiddle := text, text
		if len(chars) > n {
			tail := n / 3
			wantEnd = string(chars[:n-1]) + mark
			wantMiddle = string(chars[:n-1-tail]) + mark + string(chars[len(chars)-tail:])
		}
		end, middle := End(text, n), Middle(text, n)
		if end != wantEnd || middle != wantMiddle || max(utf8.RuneCountInString(end), utf8.RuneCountInString(middle)) > n {
			t.Fatalf("End gave %q and Middle %q, want %q and %q", end, middle, wantEnd, wantMiddle)
		}
	})
}
