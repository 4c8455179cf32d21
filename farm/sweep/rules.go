package sweep

import (
	"maps"
	"slices"
	"strings"

	"slowlane/farm"
)

// ParseRules reads and checks a file of rules, which are written as in a plan: a list, the same under the key
// rules, or a single rule.
func ParseRules(data []byte) ([]farm.Rule, error) {
	tree, lines, err := readDocument(data, "rules")
	object, isObject := tree.(map[string]any)
	switch {
	case err != nil:
		return nil, err
	case tree == nil:
		return nil, farm.Invalid("it has no rules").WithHint("Write a list such as [{match: third-party, block: true}], or [] for none.")
	case isObject && slices.ContainsFunc(slices.Collect(maps.Keys(object)), func(key string) bool { return strings.EqualFold(key, "rules") }):
		tree, lines, err = readDocument(data, "")
	case isObject:
		tree, lines, err = readDocument(data, "rules[0]")
		tree = map[string]any{"rules": []any{tree}}
	default:
		tree = map[string]any{"rules": tree}
	}
	var file farm.RulesRequest
	if err == nil {
		err = farm.DecodeTree(tree, &file)
	}
	if err == nil {
		err = farm.CheckRules(file.Rules)
	}
	return file.Rules, lines.Locate(err)
}
