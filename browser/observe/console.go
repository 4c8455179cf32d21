package observe

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/chromedp/cdproto/runtime"

	"slowlane/internal/clip"
)

var consoleVerb = regexp.MustCompile(`%[sdifoOc%]`)

// formatConsole prints the arguments of console.log and its kin. It reads only
// the previews that Chrome sent, so that logging runs none of the page's code.
func formatConsole(args []*runtime.RemoteObject) string {
	var parts []string
	if len(args) > 1 && args[0].Type == runtime.RemoteObjectTypeString {
		format := formatValue(args[0])
		args = args[1:]
		parts = append(parts, consoleVerb.ReplaceAllStringFunc(format, func(verb string) string {
			if verb == "%%" {
				return "%"
			}
			if len(args) == 0 {
				return verb
			}
			arg := args[0]
			args = args[1:]
			if verb == "%c" { // a style
				return ""
			}
			return formatValue(arg)
		}))
	}
	for _, arg := range args {
		parts = append(parts, formatValue(arg))
	}
	return strings.Join(parts, " ")
}

func formatValue(v *runtime.RemoteObject) string {
	var text string
	switch {
	case v.Type == runtime.RemoteObjectTypeString && json.Unmarshal(v.Value, &text) == nil:
	case v.Preview != nil:
		text = formatPreview(v.Preview)
	default:
		text = cmp.Or(v.Description, string(v.Value), string(v.Type))
	}
	return clip.JSON(text, maxLogChars)
}

func formatPreview(p *runtime.ObjectPreview) string {
	var members []string
	isList := p.Subtype == runtime.ObjectPreviewSubtypeArray || p.Subtype == runtime.ObjectPreviewSubtypeTypedarray
	switch {
	case p.Type == runtime.ObjectPreviewTypeString:
		return strconv.Quote(p.Description)
	case len(p.Entries) > 0:
		for _, e := range p.Entries {
			member := formatPreview(e.Value)
			if e.Key != nil {
				member = formatPreview(e.Key) + " => " + member
			}
			members = append(members, member)
		}
	case p.Type != runtime.ObjectPreviewTypeObject || p.Subtype != "" && !isList:
		return p.Description
	default:
		for _, property := range p.Properties {
			member := cmp.Or(property.Value, string(property.Type))
			if property.Type == runtime.PropertyPreviewTypeString {
				member = strconv.Quote(property.Value)
			}
			if !isList {
				member = property.Name + ": " + member
			}
			members = append(members, member)
		}
	}
	if p.Overflow {
		members = append(members, "…")
	}
	if isList {
		return "[" + strings.Join(members, ", ") + "]"
	}
	return strings.TrimPrefix(p.Description+" {", "Object ") + strings.Join(members, ", ") + "}"
}
