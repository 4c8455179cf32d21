package interact

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slowlane/browser/interact/outline"
	"slowlane/farm"
)

func TestChords(t *testing.T) {
	for input, want := range map[string]string{
		"Enter": "Enter/\r", "ctrl+a": "Control/ a/", "Shift+a": "Shift/ A/A", "Shift+1": "Shift/ !/!",
		"+": "+/+", "Control++": "Control/ +/", "F5 down": "F5/ ArrowDown/", " ": " / ",
	} {
		chords, err := parseChords(input)
		var downs []string
		for _, c := range chords {
			for _, e := range c.events()[:len(c)] {
				downs = append(downs, e.Key+"/"+e.Text)
			}
		}
		if got := strings.Join(downs, " "); got != want {
			t.Errorf("%q presses %q (%v), want %q", input, got, err, want)
		}
	}
}

// FuzzValues checks that no value or target panics a parser, and that every
// key that goes down comes up.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{"", "+", "a+", "++a", "Control+Shift+é", "f0", `button "a\"b"`, "[ref=e1]", "NaN", "accept:", "\xff+"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		parseRef(s)
		parseNamed(s)
		parseAnswer(s)
		_, _ = parseButton(s)
		_, _ = parseHold(s)
		_, _ = parseScale(s)
		_, _ = parseScroll(s, rect{})
		chords, _ := parseChords(s)
		for _, c := range chords {
			events := c.events()
			for i, down := range events[:len(c)] {
				if up := events[len(events)-1-i]; up.Type != "keyUp" || up.Code != down.Code || i == 0 && up.Modifiers != 0 {
					t.Errorf("%q: %+v is released by %+v", s, down, up)
				}
			}
		}
	})
}

func TestRefsAreBoundedAndNeverReused(t *testing.T) {
	var refs refTable
	first := outline.Node{Document: "d", Backend: 1}
	for i := range maxRefs + 1 {
		refs.of(1, outline.Node{Document: "d", Backend: int64(i + 1)})
	}
	if ref, issued := refs.lookup(1); !issued || ref.node == first || len(refs.numbers) != maxRefs {
		t.Errorf("e1 is %v among %d", ref, len(refs.numbers))
	}
	if again := refs.of(1, first); again != "e100002" {
		t.Errorf("the forgotten node is now %s", again)
	}
}

func TestLogCountsWhatItDrops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d Driver
		value := strings.Repeat("x", rapid.IntRange(0, 20_000).Draw(t, "size"))
		n := rapid.IntRange(1, 2*maxLogEntries).Draw(t, "n")
		for range n {
			d.log.add(logEntry{Action: farm.Action{Action: "eval", Value: value}}, nil)
		}
		log, dropped := d.Unmasked()
		if len(log)+dropped != n || log[len(log)-1].Seq != n || len(log) > maxLogEntries || len(log)*len(value) > maxLogBytes {
			t.Fatalf("kept %d and dropped %d", len(log), dropped)
		}
	})
}
