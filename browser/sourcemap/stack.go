package sourcemap

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// frame matches a position as V8 writes it in a stack, with the name before it if there is one.
var frame = regexp.MustCompile(`(at (?:async )?(?:new )?)?(?:(\S+(?: \[as \S+])?) \()?(https?://\S+?):(\d{1,9}):(\d{1,9})(\)?)`)

// Translator returns a function that rewrites the positions in an error's text that have a map, and the names
// that go with them. It is for one answer, as it remembers each script.
func (r *Resolver) Translator(ctx context.Context) func(text string) string {
	scripts := map[string]*Script{}
	translate := func(found string) string {
		m := frame.FindStringSubmatch(found)
		at, address := m[1], m[3]
		line, _ := strconv.Atoi(m[4]) // at most nine digits
		column, _ := strconv.Atoi(m[5])
		if scripts[address] == nil {
			scripts[address] = r.Script(ctx, address)
		}
		o, mapped := scripts[address].Locate(line-1, column-1)
		if !mapped {
			return found
		}
		place := fmt.Sprintf("%s:%d:%d", o.File, o.Line+1, o.Column+1)
		if at != "" && o.Function != "" {
			return at + o.Function + " (" + place + ")"
		}
		return strings.Replace(found, address+":"+m[4]+":"+m[5], place, 1)
	}
	return func(text string) string { return frame.ReplaceAllStringFunc(text, translate) }
}
