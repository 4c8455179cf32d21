package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/budget"
	"slowlane/farm/journey"
	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
)

// Limits on budgets.
const (
	MaxBudgetRules = 1000
	maxPattern     = 2000
)

const budgetsHint = `Write {lcp: 2500, tbt: 200}, a list of rules such as {url: /cart, network: Slow 4G, lcp: 3000}, or Lighthouse's budget.json.`

// ParseBudgets reads budgets from JSON: one rule, a list of rules, or Lighthouse's budget.json. An error's
// message starts with the path of the wrong value, such as budgets[1].lcp.
func ParseBudgets(data []byte) (Budgets, error) {
	data = plaintext.Decode(data)
	var quoted string
	if json.Unmarshal(data, &quoted) == nil && strings.ContainsAny(quoted, "{[") { // some MCP clients send objects as strings
		data = []byte(quoted)
	}
	if jsonsize.Values(data, farm.MaxValues) > farm.MaxValues {
		return nil, farm.Invalid("budgets has over %d values", farm.MaxValues).WithHint("One pattern with * can cover many pages.")
	}
	var tree any
	err := json.Unmarshal(data, &tree)
	if err != nil {
		return nil, farm.Invalid("budgets are not JSON: %s", placed(err, data)).WithHint(budgetsHint)
	}
	list, isList := tree.([]any)
	switch {
	case tree == nil:
		return nil, nil
	case !isList:
		list = []any{tree}
	case len(list) > MaxBudgetRules:
		return nil, farm.Invalid("budgets has %d rules, and at most %d are allowed", len(list), MaxBudgetRules).WithHint("One pattern with * can cover many pages.")
	}
	var budgets Budgets
	for i, entry := range list {
		at := node{"budgets", entry}
		if isList {
			at.path = fmt.Sprintf("budgets[%d]", i)
		}
		fields, err := at.fields()
		if err != nil {
			return nil, err
		}
		if len(fields) == 0 {
			continue
		}
		parse := parseRule
		if slices.ContainsFunc(fields, func(f field) bool { return slices.Contains(lighthouseFields, f.name) }) {
			parse = parseLighthouse
		}
		rule, err := parse(at, fields)
		if err != nil {
			return nil, err
		}
		budgets = append(budgets, rule)
	}
	return budgets, nil
}

// UnmarshalJSON reads all that ParseBudgets does.
func (b *Budgets) UnmarshalJSON(data []byte) (err error) {
	*b, err = ParseBudgets(data)
	return err
}

// placed adds the line to a JSON syntax error.
func placed(err error, data []byte) string {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("line %d: %v", 1+bytes.Count(data[:min(int(e.Offset), len(data))], []byte("\n")), err)
	}
	return err.Error()
}

// node is a JSON value and where it was found.
type node struct {
	path  string
	value any
}

// field is a member of an object. Its name is folded, and key is how it was written.
type field struct {
	node
	name, key string
}

func (n node) wrong(want string) *farm.Error {
	got, _ := json.Marshal(n.value)
	return farm.Invalid("%s must be %s, not %.80s", n.path, want, got).WithHint(budgetsHint)
}

func (n node) fields() ([]field, error) { return n.members(emulation.Fold) }

func (n node) members(fold func(key string) string) (fields []field, err error) {
	object, ok := n.value.(map[string]any)
	if !ok {
		return nil, n.wrong("an object")
	}
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		f := field{node{fmt.Sprintf("%s.%.80s", n.path, key), object[key]}, fold(key), key}
		if seen[f.name] {
			return nil, farm.Invalid("%s is given twice", f.path).WithHint("Keep one of the two.")
		}
		seen[f.name], fields = true, append(fields, f)
	}
	return fields, nil
}

func (f field) unknown(known []string) error {
	return farm.Errorf(http.StatusBadRequest, farm.CodeUnknownField, "%s is not a known field", f.path).WithHint("%s", farm.Suggest(f.key, known))
}

func (n node) list() (items []node, err error) {
	list, ok := n.value.([]any)
	if !ok {
		return nil, n.wrong("a list")
	}
	for i, v := range list {
		items = append(items, node{fmt.Sprintf("%s[%d]", n.path, i), v})
	}
	return items, nil
}

func (n node) text() (string, error) {
	if s, ok := n.value.(string); ok && len(s) <= maxPattern {
		return strings.TrimSpace(s), nil
	}
	return "", n.wrong(fmt.Sprintf("a string of at most %d characters", maxPattern))
}

func (n node) number(least float64) (float64, error) {
	v, ok := n.value.(float64)
	if s, quoted := n.value.(string); quoted {
		parsed, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
		v, ok = parsed, err == nil
	}
	if !ok || !(v >= least && v <= maxValue) {
		return 0, n.wrong(fmt.Sprintf("a plain number of %g or more", least))
	}
	return v, nil
}

// oneOf returns the known name that n spells. names maps each spelling, folded, to its name.
func (n node) oneOf(names map[string]string) (string, error) {
	s, err := n.text()
	if name, ok := names[emulation.Fold(s)]; ok || err != nil {
		return name, err
	}
	return "", farm.Invalid("%s: %.80q is not known", n.path, s).WithHint("%s", farm.Suggest(s, slices.Compact(slices.Sorted(maps.Values(names)))))
}

func (n node) pattern() (string, error) {
	s, err := n.text()
	starts := func(prefix string) bool { return strings.HasPrefix(s, prefix) }
	if err == nil && !slices.ContainsFunc([]string{"/", "*", "http://", "https://"}, starts) {
		err = n.wrong("a pattern that starts with /, *, http:// or https://").WithHint("/cart matches the paths that start so, and /cart$ only that one. * is any text.")
	}
	return s, err
}

func byFolded[T any](all []T, names func(T) []string) map[string]string {
	folded := map[string]string{}
	for _, entry := range all {
		for _, name := range names(entry) {
			folded[emulation.Fold(name)] = names(entry)[0]
		}
	}
	return folded
}

var (
	metricNames  = byFolded(MetricIDs(), func(id string) []string { return []string{id} })
	deviceNames  = byFolded(emulation.Devices(), func(d emulation.Device) []string { return []string{d.Name} })
	tierNames    = byFolded(emulation.Tiers(), func(t emulation.Tier) []string { return []string{t.Name} })
	networkNames = byFolded(emulation.Presets(), func(p emulation.Preset) []string { return append([]string{p.Name}, p.Aliases...) })
)

func parseRule(at node, fields []field) (rule BudgetRule, err error) {
	rule.Limits = map[string]float64{}
	step, err := stepOf(fields)
	if err != nil {
		return rule, err
	}
	for _, f := range fields {
		switch f.name {
		case "step":
		case "measures":
			var limits []field
			limits, err = f.members(func(key string) string { return key })
			for i := 0; err == nil && i < len(limits); i++ {
				err = rule.addLimit(journey.ID(step, journey.MeasurePrefix+limits[i].key), limits[i].node)
			}
		case "url":
			rule.URL, err = f.pattern()
		case "device":
			rule.Device, err = f.oneOf(deviceNames)
		case "network":
			rule.Network, err = f.text()
			rule.Network = cmp.Or(networkNames[emulation.Fold(rule.Network)], rule.Network) // a plan may name networks of its own
		case "cputier":
			rule.CPUTier, err = f.oneOf(tierNames)
		case "cpurate":
			rule.CPURate, err = f.number(1)
		case "users":
			var users float64
			if users, err = f.number(1); err == nil && users != math.Trunc(users) {
				err = f.wrong("a whole number")
			}
			rule.Users = int(users)
		case "only":
			rule.Only, err = f.boolean()
		case "spare":
			rule.Spare, err = f.boolean()
		case "firstparty":
			rule.FirstParty, err = f.hostnames()
		case "unchecked":
			rule.Unchecked, err = f.texts()
		case "limits":
			var limits []field
			limits, err = f.members(foldLimit)
			for i := 0; err == nil && i < len(limits); i++ {
				err = rule.addField(limits[i], step, nil)
			}
		default:
			err = rule.addField(f, step, []string{"url", "device", "network", "cpu_rate", "cpu_tier", "users", "only", "first_party", "step", "measures"})
		}
		if err != nil {
			return rule, err
		}
	}
	if len(rule.Limits) == 0 && !rule.Only {
		return rule, farm.Invalid("%s sets no limit", at.path).WithHint("Add one, such as lcp: 2500. To free these cells of earlier budgets, add only: true.")
	}
	return rule, nil
}

func (n node) boolean() (bool, error) {
	if value, ok := n.value.(bool); ok {
		return value, nil
	}
	return false, n.wrong("true or false")
}

func (n node) texts() (texts []string, err error) {
	items, err := n.list()
	for i := 0; err == nil && i < len(items); i++ {
		var s string
		s, err = items[i].text()
		texts = append(texts, s)
	}
	return texts, err
}

// stepOf returns the step that a rule is for, by its name or its number, or "".
func stepOf(fields []field) (string, error) {
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == "step" })
	if i < 0 {
		return "", nil
	}
	if n, isNumber := fields[i].value.(float64); isNumber && n >= 1 && n <= farm.MaxSteps && n == math.Trunc(n) {
		return journey.DefaultName(int(n) - 1), nil
	}
	name, err := fields[i].text()
	if err != nil || name == "" {
		return "", fields[i].wrong("a step's name, or the number of one that has none")
	}
	return name, nil
}

// foldLimit leaves the ids of steps and measures apart that differ only in their marks.
func foldLimit(key string) string {
	if journey.IsID(key) {
		return key
	}
	return emulation.Fold(key)
}

// addField takes a limit. others are the fields that could stand in its place.
func (b *BudgetRule) addField(f field, step string, others []string) error {
	if step == "" {
		if id, known := ParseMetric(f.key); known {
			return b.addLimit(id, f.node)
		}
		return f.unknown(append(MetricIDs(), others...))
	}
	metric, known := journey.ParseMetric(f.key)
	if _, ofLoad := metricNames[f.name]; !known && (ofLoad || journey.IsMisspelt(f.key, append(journey.Metrics(), others...))) {
		return f.unknown(append(journey.Metrics(), others...))
	}
	return b.addLimit(journey.ID(step, cmp.Or(metric, journey.MeasurePrefix+f.key)), f.node)
}

// ParseMetric reads the id of any metric as people write it.
func ParseMetric(name string) (id string, known bool) {
	if journey.IsID(name) {
		return journey.ParseID(name)
	}
	id, known = metricNames[emulation.Fold(name)]
	return id, known
}

func (b *BudgetRule) addLimit(id string, at node) error {
	if _, twice := b.Limits[id]; twice {
		return farm.Invalid("%s limits %s a second time", at.path, id).WithHint("Keep one of the two.")
	}
	limit, err := budget.ParseLimit(id, fmt.Sprint(at.value))
	if err != nil {
		return at.wrong(err.Message).WithHint("%s", err.Hint)
	}
	b.Limits[id] = limit.Limit
	return nil
}
