package interact

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/chromedp/cdproto/input"
)

// The modifier bits of Input.dispatchKeyEvent.
const (
	alt = 1 << iota
	control
	meta
	shift
)

// key is one key of a US keyboard.
type key struct {
	name, code string // KeyboardEvent.key and .code
	keyCode    int
	text       string // what it types
	modifier   int    // its bit, if it is a modifier
	shifted    bool   // it is reached with Shift
}

// chord is a key pressed while the modifiers before it are held.
type chord []key

const (
	plainSymbols   = "`1234567890-=[]\\;',./"
	shiftedSymbols = `~!@#$%^&*()_+{}|:"<>?`
)

// keyForRune returns the key that types r. A character that no US key types
// has no code, as from an input method.
func keyForRune(r rune) key {
	k := key{name: string(r), text: string(r)}
	upper := unicode.ToUpper(r)
	symbol := strings.IndexRune(plainSymbols+shiftedSymbols, r)
	switch {
	case r == '\n':
		k, _ = namedKey("enter")
	case r == ' ':
		k.code, k.keyCode = "Space", ' '
	case r < utf8.RuneSelf && upper >= 'A' && upper <= 'Z':
		k.code, k.keyCode, k.shifted = "Key"+string(upper), int(upper), r == upper
	case symbol >= 0:
		i := symbol % len(plainSymbols)
		k.shifted = symbol >= len(plainSymbols)
		k.code = strings.Fields("Backquote Digit1 Digit2 Digit3 Digit4 Digit5 Digit6 Digit7 Digit8 Digit9 Digit0 Minus Equal BracketLeft BracketRight Backslash Semicolon Quote Comma Period Slash")[i]
		k.keyCode = []int{192, 49, 50, 51, 52, 53, 54, 55, 56, 57, 48, 189, 187, 219, 221, 220, 186, 222, 188, 190, 191}[i]
	}
	return k
}

func namedKey(name string) (key, bool) {
	name = strings.ToLower(name)
	switch name {
	case "alt", "option":
		return key{name: "Alt", code: "AltLeft", keyCode: 18, modifier: alt}, true
	case "control", "ctrl", "controlormeta":
		return key{name: "Control", code: "ControlLeft", keyCode: 17, modifier: control}, true
	case "meta", "cmd", "command":
		return key{name: "Meta", code: "MetaLeft", keyCode: 91, modifier: meta}, true
	case "shift":
		return key{name: "Shift", code: "ShiftLeft", keyCode: 16, modifier: shift}, true
	case "enter", "return":
		return key{name: "Enter", code: "Enter", keyCode: 13, text: "\r"}, true
	case "space":
		return keyForRune(' '), true
	case "esc":
		name = "escape"
	case "left", "up", "right", "down":
		name = "arrow" + name
	}
	for known, keyCode := range map[string]int{
		"Backspace": 8, "Tab": 9, "Escape": 27, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36,
		"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40, "Insert": 45, "Delete": 46, "ContextMenu": 93,
	} {
		if strings.EqualFold(known, name) {
			return key{name: known, code: known, keyCode: keyCode}, true
		}
	}
	if n, err := strconv.Atoi(strings.TrimPrefix(name, "f")); err == nil && name[0] == 'f' && n >= 1 && n <= 12 {
		return key{name: fmt.Sprint("F", n), code: fmt.Sprint("F", n), keyCode: 111 + n}, true
	}
	return key{}, false
}

// parseChords reads chords such as "Control+a", separated by spaces.
func parseChords(s string) ([]chord, error) {
	if s == " " {
		s = "Space"
	}
	var chords []chord
	for field := range strings.FieldsSeq(s) {
		var c chord
		for rest := field; rest != ""; {
			// The first character is never a separator, so "+" and "Shift++" work.
			name := rest
			if i := strings.IndexByte(rest[1:], '+'); i >= 0 && i+2 < len(rest) {
				name, rest = rest[:i+1], rest[i+2:]
			} else {
				rest = ""
			}
			k, ok := namedKey(name)
			if r, size := utf8.DecodeRuneInString(name); size == len(name) {
				k, ok = keyForRune(r), true
			}
			if !ok {
				return nil, fmt.Errorf("%q is not a key", name)
			}
			if rest != "" && k.modifier == 0 {
				return nil, fmt.Errorf("%q is not a modifier", name)
			}
			c = append(c, k)
		}
		chords = append(chords, c)
	}
	if len(chords) == 0 {
		return nil, fmt.Errorf("%q names no key", s)
	}
	return chords, nil
}

// events presses the keys of c in order and releases them in reverse.
func (c chord) events() []input.DispatchKeyEventParams {
	events := make([]input.DispatchKeyEventParams, 2*len(c))
	held := 0
	for i, k := range c {
		before := held
		held |= k.modifier
		if at := strings.Index(plainSymbols, k.text); held&shift != 0 && len(k.text) == 1 && at >= 0 {
			k = keyForRune(rune(shiftedSymbols[at]))
		} else if held&shift != 0 && strings.HasPrefix(k.code, "Key") {
			k = keyForRune(rune(k.keyCode))
		}
		down := k.event(input.DispatchKeyEventTypeRawKeyDown, held)
		switch {
		case held == control || held == meta:
			// On macOS these belong to the menu, which a headless Chrome lacks.
			if command := map[string]string{"KeyA": "selectAll", "KeyC": "copy", "KeyX": "cut", "KeyV": "paste", "KeyZ": "undo"}[k.code]; command != "" {
				down.Commands = []string{command}
			}
		case held&^shift == 0 && k.text != "":
			down.Type, down.Text = input.DispatchKeyEventTypeKeyDown, k.text
			if k.shifted {
				down.Modifiers |= shift
			}
		}
		events[i] = down
		events[len(events)-1-i] = k.event(input.DispatchKeyEventTypeKeyUp, before)
	}
	return events
}

func (k key) event(kind input.DispatchKeyEventType, modifiers int) input.DispatchKeyEventParams {
	return input.DispatchKeyEventParams{Type: kind, Modifiers: int64(modifiers), Key: k.name, Code: k.code, WindowsVirtualKeyCode: int64(k.keyCode)}
}
