package results

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"slowlane/emulation"
	"slowlane/farm"
)

// lighthouseFields are the members of an entry of budget.json, folded.
var lighthouseFields = []string{"path", "timings", "resourcesizes", "resourcecounts", "options"}

// Lighthouse's names and ours. An empty one is valid in budget.json, but was retired by Lighthouse.
var (
	lighthouseTimings = map[string]string{
		"largest-contentful-paint": farm.MetricLCP, "first-contentful-paint": farm.MetricFCP, "speed-index": farm.MetricSI,
		"interactive": farm.MetricTTI, "total-blocking-time": farm.MetricTBT, "cumulative-layout-shift": farm.MetricCLS,
		"max-potential-fid": MetricMaxPotentialFID, "first-meaningful-paint": "", "first-cpu-idle": "", "estimated-input-latency": "",
	}
	lighthouseResources = map[string]string{
		"total": "total", "document": "document", "script": "js", "stylesheet": "css", "image": "img", "font": "font",
		"other": "other", "third-party": "third_party", "media": "media",
	}
)

// parseLighthouse reads one entry of budget.json. There the last entry that matches a page is its whole budget.
func parseLighthouse(_ node, fields []field) (rule BudgetRule, err error) {
	rule = BudgetRule{Limits: map[string]float64{}, Only: true, Spare: true}
	for _, f := range fields {
		switch f.name {
		case "path":
			rule.URL, err = f.pattern()
		case "timings":
			err = rule.addLighthouse(f.node, "metric", lighthouseTimings, "")
		case "resourcesizes":
			err = rule.addLighthouse(f.node, "resourceType", lighthouseResources, "_kb")
		case "resourcecounts":
			err = rule.addLighthouse(f.node, "resourceType", lighthouseResources, "_requests")
		case "options":
			rule.FirstParty, err = f.options()
		default:
			err = f.unknown([]string{"path", "timings", "resourceSizes", "resourceCounts", "options"})
		}
		if err != nil {
			return rule, err
		}
	}
	return rule, nil
}

// addLighthouse reads a list of {key: name, budget: limit}.
func (b *BudgetRule) addLighthouse(list node, key string, ids map[string]string, suffix string) error {
	items, err := list.list()
	if err != nil {
		return err
	}
	names := byFolded(slices.Collect(maps.Keys(ids)), func(name string) []string { return []string{name} })
	for _, item := range items {
		fields, err := item.fields()
		if err != nil {
			return err
		}
		name, limit := node{path: item.path + "." + key}, node{path: item.path + ".budget"}
		for _, f := range fields {
			switch f.name {
			case emulation.Fold(key):
				name = f.node
			case "budget":
				limit = f.node
			case "tolerance": // Lighthouse accepted it and did nothing with it
			default:
				return f.unknown([]string{key, "budget"})
			}
		}
		theirs, err := name.oneOf(names)
		switch {
		case err != nil:
			return err
		case ids[theirs] != "":
			err = b.addLimit(ids[theirs]+suffix, limit)
		default:
			err = farm.Invalid("%s: %s is a retired metric, so its limit cannot be checked", name.path, theirs).
				WithHint("Take it out, or limit largest-contentful-paint or total-blocking-time in its place.")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// options reads an entry's options, of which there is one.
func (n node) options() (firstParty []string, err error) {
	options, err := n.fields()
	for i := 0; err == nil && i < len(options); i++ {
		if options[i].name != "firstpartyhostnames" {
			return nil, options[i].unknown([]string{"firstPartyHostnames"})
		}
		firstParty, err = options[i].hostnames()
	}
	return firstParty, err
}

var hostname = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func (n node) hostnames() ([]string, error) {
	names, err := n.texts()
	for i := range names {
		if names[i] = strings.ToLower(names[i]); err == nil && !hostname.MatchString(names[i]) {
			err = n.wrong("a list of host names").WithHint("Write cdn.shop.example, or *.shop.example, with no scheme, port or path.")
		}
	}
	return names, err
}
