// Package sweep holds what a user writes and reads of a sweep: its plan, the files that a plan names, and
// its progress. Package runner runs a plan, and package results holds the statistics.
package sweep

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// Defaults and limits of plans.
const (
	MaxRuns = results.MaxRuns
	// MaxPlanBytes bounds a plan, a URL list, and all of a sweep's URLs together.
	MaxPlanBytes = 16 << 20

	// MaxName bounds the characters of a name.
	MaxName = 200

	DefaultRuns      = 5
	DefaultRetries   = 2
	DefaultPerOrigin = 8

	maxRetries    = 10
	maxConditions = 1000
)

// The values of Plan.Audits.
const (
	AuditsMedian = "median"
	AuditsNone   = "none"
)

// Plan asks for a sweep: every page under every device, network, CPU and number of users.
type Plan struct {
	Name     string   `json:"name,omitempty" doc:"Your own note, of at most 200 characters"`
	URLs     []string `json:"urls,omitempty" doc:"The pages, as a list of http(s) URLs"`
	Sitemap  string   `json:"sitemap,omitempty" doc:"The URL of a sitemap or a sitemap index, whose pages are added"`
	URLsFile string   `json:"urls_file,omitempty" doc:"A text or CSV file of URLs; only the command line reads it"`

	Devices        []string                           `json:"devices,omitempty" doc:"A list of device names; [mobile] by default"`
	Networks       []string                           `json:"networks,omitempty" doc:"A list of preset names; [Slow 4G] by default"`
	CustomNetworks map[string]emulation.CustomNetwork `json:"custom_networks,omitempty" doc:"More networks by name, each with download and upload in bytes/s and latency in ms"`
	CPURates       []float64                          `json:"cpu_rates,omitempty" doc:"A list of slowdowns, such as [1, 4]; [4] by default"`
	CPUTiers       []string                           `json:"cpu_tiers,omitempty" doc:"A list of mid-tier-mobile and low-tier-mobile"`
	Users          []int                              `json:"users,omitempty" doc:"Load steps: how many browsers start on the page together, such as [1, 5, 10]"`
	Runs           *int                               `json:"runs,omitempty" doc:"How often each cell is measured; 5 by default. With variants the most rounds, 60 by default"`

	Variants []Variant               `json:"variants,omitempty" doc:"Sides to measure in pairs until it is known how each differs from the first"`
	Compare  *results.CompareOptions `json:"compare,omitempty" doc:"How the variants are compared: metrics, alpha, min_effects, min_effect_percent and strict"`

	// Conditions are every cell's. A device, a network or a CPU stands for a list of one, and cpu_engine
	// is governor by default where the workers have it.
	emulation.Conditions

	StateID string            `json:"state_id,omitempty" doc:"A saved login state to load the pages with"`
	Headers map[string]string `json:"headers,omitempty" doc:"Extra request headers for each page's own origin and header_hosts; at most 50"`
	farm.SiteOptions
	Expect   *farm.Expect `json:"expect,omitempty" doc:"What every page must look like, and which of their requests do not matter"`
	Cache    string       `json:"cache,omitempty" enum:"cold,warm" doc:"warm loads the page once before each run; cold by default"`
	Steps    []farm.Step  `json:"steps,omitempty" doc:"Steps after each load, each of which is timed"`
	TimeoutS *float64     `json:"timeout_s,omitempty" doc:"Seconds that a page gets to load and go quiet, from 1 to 180; 45 by default"`

	Retries     *int   `json:"retries,omitempty" doc:"How often a contended run is taken again, from 0 to 10; 2 by default, and 0 with variants"`
	PerOrigin   *int   `json:"per_origin,omitempty" doc:"The most runs at once on one origin; 8 by default"`
	Concurrency *int   `json:"concurrency,omitempty" doc:"The most browsers at once; by default what the farm has room for, and with variants one for every two cores"`
	Audits      string `json:"audits,omitempty" enum:"median,none" doc:"Whether each cell keeps its median run's report; median by default, up to 2000 cells"`

	Budgets     results.Budgets `json:"budgets,omitempty" doc:"Limits on each cell's medians: {lcp: 2500}, or a list of rules"`
	BudgetsFile string          `json:"budgets_file,omitempty" doc:"A file of budgets, such as Lighthouse's budget.json; only the command line reads it"`
	DryRun      bool            `json:"dry_run,omitempty" doc:"Check the plan, count its runs and estimate its time, but start nothing"`

	// Notes are what LoadPlan has to tell the user: the lines of urls_file that it took for titles.
	Notes []string `json:"-"`
	// Trial makes it an experiment's: each variant is tested by itself for a gain, and runs keep what the page showed.
	Trial bool `json:"-"`
	// MonitorID makes it a monitor's: runs keep what tells, later on, what grew. Suspects, if there are any, are the only
	// cells whose pages are measured.
	MonitorID string         `json:"-"`
	Suspects  []results.Cell `json:"-"`
}

// Site is what p says of its pages' sites.
func (p Plan) Site() farm.Site { return farm.Site{Headers: p.Headers, SiteOptions: p.SiteOptions} }

// caFile is the name of a file, if a plan on the command line has that in place of ca_cert's text.
func (p Plan) caFile() string {
	if strings.Contains(p.CACert, "-----") || strings.Contains(strings.TrimSpace(p.CACert), "\n") {
		return ""
	}
	return strings.TrimSpace(p.CACert)
}

func (p Plan) checkSite() error {
	site := p.Site()
	if p.caFile() != "" { // LoadPlan reads it, and the farm refuses it.
		site.CACert = ""
	}
	return site.Check()
}

// CheckPage accepts the URL of a page to measure.
func CheckPage(raw string) error {
	if !utf8.ValidString(raw) {
		return farm.Invalid("a URL is not UTF-8 text").WithHint(utf8Hint)
	}
	return farm.CheckPageURL(raw)
}

// Check refuses what no farm could do. Its errors begin with the place in the plan.
func (p Plan) Check() error {
	if err := p.checkVariants(); err != nil {
		return err
	}
	if len(p.ListedPages()) == 0 && p.Sitemap == "" && p.URLsFile == "" {
		return farm.Invalid("the plan names no pages").WithHint("Give urls, sitemap or urls_file.")
	}
	for i, page := range p.URLs {
		if err := checkListed(p.BasePage(strings.TrimSpace(page))); err != nil {
			return farm.At(err, "urls[%d]", i)
		}
	}
	for i, n := range p.Users {
		if n < 1 || n > farm.MaxGroup || slices.Contains(p.Users[:i], n) {
			return farm.At(farm.Invalid("%d is not from 1 to %d, or is listed twice", n, farm.MaxGroup).WithHint("List each number of browsers once, as in [1, 5, 10]."), "users[%d]", i)
		}
	}
	timeout := *cmp.Or(p.TimeoutS, new(1.0))
	switch {
	case utf8.RuneCountInString(p.Name) > MaxName || strings.ContainsFunc(p.Name, unicode.IsControl):
		return farm.Invalid("name: it must be one line of at most %d characters", MaxName).WithHint("Shorten it, and take out tabs and control codes.")
	case !(timeout >= 1 && timeout <= farm.MaxAuditTimeout.Seconds()):
		return farm.Invalid("timeout_s: it must be from 1 to %g, not %g", farm.MaxAuditTimeout.Seconds(), timeout).WithHint("Give it in seconds.")
	case len(p.Users) > 0 && slices.Max(p.Users) > 1 && p.PerOrigin != nil && *p.PerOrigin < slices.Max(p.Users):
		return farm.Invalid("per_origin: %d is less than the %d users of a load step", *p.PerOrigin, slices.Max(p.Users)).WithHint("Leave it out: an origin gets one load step at a time.")
	case len(p.Users) > 0 && p.Concurrency != nil && *p.Concurrency < slices.Max(p.Users):
		return farm.Invalid("concurrency: %d is less than the %d users of a load step", *p.Concurrency, slices.Max(p.Users)).WithHint("Raise it, or leave it out.")
	}
	_, err := p.Columns(emulation.HighestCPURate, false)
	return cmp.Or(err,
		within("runs", p.Runs, 1, MaxRuns), within("retries", p.Retries, 0, maxRetries),
		within("per_origin", p.PerOrigin, 1, MaxRuns), within("concurrency", p.Concurrency, 1, MaxRuns),
		oneOf("cache", p.Cache, farm.CacheCold, farm.CacheWarm), oneOf("audits", p.Audits, AuditsMedian, AuditsNone),
		p.checkSite(), farm.CheckJourney(p.Steps), p.checkLimits(), farm.At(p.Expect.Check(), "expect"),
		p.Budgets.Check(slices.Collect(maps.Keys(p.CustomNetworks))))
}

func within(field string, value *int, low, high int) error {
	if value == nil || *value >= low && *value <= high {
		return nil
	}
	return farm.Invalid("%s: it must be from %d to %d, not %d", field, low, high, *value).WithHint("Give a number in that range, or leave it out.")
}

func oneOf(field, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, strings.ToLower(value)) {
		return nil
	}
	return farm.Invalid("%s: unknown value %.80q", field, value).WithHint("Use %s.", strings.Join(allowed, " or "))
}

// checkLimits refuses a limit that no run could measure.
func (p Plan) checkLimits() error {
	for _, rule := range p.Budgets {
		for _, id := range slices.Sorted(maps.Keys(rule.Limits)) {
			if err := farm.CheckMetric(id, p.Steps); err != nil {
				return farm.At(err, "budgets")
			}
		}
	}
	return nil
}
