package sweep

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
	"slowlane/internal/weburl"
)

// Defaults and limits of variants.
const (
	// DefaultRounds is the most that a cell gets before it is left undecided.
	DefaultRounds = 60
	MaxVariants   = 25
	maxRounds     = 500
	maxLabel      = 80
)

// Variant is one side of a plan. Each round of a cell takes a run of every variant, on one worker and in random order.
type Variant struct {
	Name        string      `json:"name" doc:"What reports call it"`
	BaseURL     string      `json:"base_url,omitempty" doc:"The origin, and any path, under which its pages lie"`
	Rules       []farm.Rule `json:"rules,omitempty" doc:"Its own rules, which come before the plan's"`
	RecordingID string      `json:"recording_id,omitempty" doc:"A recording to answer from, in place of the plan's"`
	Metrics     []string    `json:"metrics,omitempty" doc:"What it is compared by, in place of compare.metrics"`
}

func (p Plan) checkVariants() error {
	switch {
	case len(p.Variants) == 0 && p.Compare != nil:
		return farm.Invalid("compare: the plan has no variants").WithHint("List two, or leave compare out.")
	case len(p.Variants) == 0:
		return nil
	case len(p.Variants) < 2 || len(p.Variants) > MaxVariants:
		return farm.Invalid("variants: they are from 2 to %d, not %d", MaxVariants, len(p.Variants)).WithHint("The first is the base, which the others are compared with.")
	case len(p.Users) > 0 && slices.Max(p.Users) > 1:
		return farm.Invalid("users: load steps cannot go with variants").WithHint("Sweep each side by itself, and compare the two sweeps.")
	}
	for i, v := range p.Variants {
		if slices.ContainsFunc(p.Variants[:i], func(o Variant) bool { return strings.EqualFold(o.Name, v.Name) }) {
			return farm.Invalid("variants[%d]: the name %.80q is given twice", i, v.Name).WithHint("Give each its own.")
		}
		if err := v.check(p.Steps); err != nil {
			return farm.At(err, "variants[%d]", i)
		}
	}
	options := *cmp.Or(p.Compare, &results.CompareOptions{})
	return cmp.Or(within("runs", p.Runs, 1, maxRounds), farm.At(cmp.Or(options.Check(), checkMetrics(options.Metrics, p.Steps)), "compare"))
}

func (v Variant) check(steps []farm.Step) error {
	if strings.TrimSpace(v.Name) == "" || len(v.Name) > maxLabel || strings.ContainsFunc(v.Name, unicode.IsControl) {
		return farm.Invalid("its name must be one line of 1 to %d characters", maxLabel).WithHint("Call it base, head or preview.")
	}
	if v.BaseURL != "" {
		if err := CheckPage(v.BaseURL); err != nil {
			return farm.At(err, "base_url")
		}
	}
	return cmp.Or(farm.CheckRules(v.Rules), results.CompareOptions{Metrics: v.Metrics}.Check(), checkMetrics(v.Metrics, steps))
}

// checkMetrics refuses to compare by what no run could measure. The names have passed their check.
func checkMetrics(names []string, steps []farm.Step) error {
	for _, name := range names {
		id, _ := results.ParseMetric(name)
		if err := farm.CheckMetric(id, steps); err != nil {
			return err
		}
	}
	return nil
}

// root is the base variant's base_url, or "".
func (p Plan) root() string {
	if len(p.Variants) == 0 {
		return ""
	}
	return p.Variants[0].BaseURL
}

// ListedPages is the plan's URLs or, if it names no pages, its first base_url.
func (p Plan) ListedPages() []string {
	if len(p.URLs) == 0 && p.Sitemap == "" && p.URLsFile == "" && p.root() != "" {
		return []string{p.root()}
	}
	return p.URLs
}

// BasePage is one of the plan's pages as its first variant has it. Under a base_url, a page may be a path, or be
// written with any origin.
func (p Plan) BasePage(page string) string {
	if p.root() == "" {
		return page
	}
	return Rebase(page, p.root(), p.root())
}

// Rebase moves a page from under one base_url to under another. If it is not under the first, its whole path moves.
func Rebase(page, from, to string) string {
	u, err := url.Parse(page)
	target, targetErr := url.Parse(to)
	if to == "" || err != nil || targetErr != nil || u.Host == "" && !strings.HasPrefix(page, "/") {
		return page
	} else if page == from {
		return to
	}
	rest := cmp.Or(u.EscapedPath(), "/")
	if source, err := url.Parse(from); err == nil && u.Host != "" && weburl.Origin(page) == weburl.Origin(from) {
		if inner, under := strings.CutPrefix(rest, strings.TrimSuffix(source.EscapedPath(), "/")); under && (inner == "" || inner[0] == '/') {
			rest, u.RawQuery = inner, strings.Trim(strings.TrimSuffix(u.RawQuery, source.RawQuery), "&")
		}
	}
	moved := *target
	moved.RawPath = strings.TrimSuffix(target.EscapedPath(), "/") + rest
	moved.Path, _ = url.PathUnescape(moved.RawPath) // Both parts came escaped.
	moved.RawQuery, moved.Fragment, moved.RawFragment = strings.Trim(u.RawQuery+"&"+target.RawQuery, "&"), u.Fragment, u.RawFragment
	return moved.String()
}

// LivePages lists the addresses that the plan lists and no recording answers, on every side.
func (p Plan) LivePages() []string {
	var pages []string
	for _, page := range p.ListedPages() {
		for _, v := range orElse(p.Variants, Variant{}) {
			if cmp.Or(v.RecordingID, p.RecordingID) == "" {
				pages = append(pages, Rebase(p.BasePage(page), p.root(), v.BaseURL))
			}
		}
	}
	return pages
}
