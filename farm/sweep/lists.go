package sweep

import (
	"maps"
	"slices"
	"strings"

	"slowlane/farm"
)

// ParseRules reads and checks a file of rules.
func ParseRules(data []byte) ([]farm.Rule, error) {
	var file farm.RulesRequest
	err := parseList(data, "rules", "[{match: third-party, block: true}]", &file, func() error { return farm.CheckRules(file.Rules) })
	return file.Rules, err
}

// ParseSteps reads and checks a file of the steps of a journey.
func ParseSteps(data []byte) ([]farm.Step, error) {
	var file struct {
		Steps []farm.Step `json:"steps"`
	}
	err := parseList(data, "steps", `[{action: click, target: "#orders"}]`, &file, func() error { return farm.CheckJourney(file.Steps) })
	return file.Steps, err
}

// parseList decodes a list that is written as in a plan: by itself, under its key, or as its only entry.
func parseList(data []byte, key, example string, into any, check func() error) error {
	tree, lines, err := readDocument(data, key)
	object, isObject := tree.(map[string]any)
	switch {
	case err != nil:
		return err
	case tree == nil:
		return farm.Invalid("it has no %s", key).WithHint("Write a list such as %s, or [] for none.", example)
	case isObject && slices.ContainsFunc(slices.Collect(maps.Keys(object)), func(other string) bool { return strings.EqualFold(other, key) }):
		tree, lines, err = readDocument(data, "")
	case isObject:
		tree, lines, err = readDocument(data, key+"[0]")
		tree = map[string]any{key: []any{tree}}
	default:
		tree = map[string]any{key: tree}
	}
	if err == nil {
		err = farm.DecodeTree(tree, into)
	}
	if err == nil {
		err = check()
	}
	return lines.Locate(err)
}
