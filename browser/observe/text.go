package observe

import (
	"strings"
	"unicode/utf8"

	"github.com/chromedp/cdproto/runtime"
)

// fit returns the length of the longest start of s that takes at most budget
// bytes as a JSON string, however the encoder escapes it.
func fit(s string, budget int) int {
	for i, r := range s {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			budget -= 2
		case r < ' ' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
			budget -= 6
		default:
			budget -= utf8.RuneLen(r)
		}
		if budget < 0 {
			return i
		}
	}
	return len(s)
}

// clip cuts s to a budget as fit counts it, and marks the cut. The result does
// not keep a long s alive.
func clip(s string, budget int) string {
	if n := fit(s, budget); n < len(s) {
		return strings.Clone(s[:n]) + "…"
	}
	return s
}

// topFrame is the innermost call of a stack, or the zero frame.
func topFrame(stack *runtime.StackTrace) runtime.CallFrame {
	for ; stack != nil; stack = stack.Parent {
		if len(stack.CallFrames) > 0 {
			return *stack.CallFrames[0]
		}
	}
	return runtime.CallFrame{}
}
