package farm

import (
	"time"

	"slowlane/emulation"
	"slowlane/farm/journey"
)

// Engines that can measure a page.
const (
	EngineNative     = "native"
	EngineLighthouse = "lighthouse"
)

// Metric ids.
const (
	MetricLCP  = "lcp"
	MetricFCP  = "fcp"
	MetricSI   = "si"
	MetricTTI  = "tti"
	MetricCLS  = "cls"
	MetricTBT  = "tbt"
	MetricTTFB = "ttfb"
	// MetricINP is measured only by runs that have steps.
	MetricINP = "inp"
	// MetricScore names the score where it stands among metrics, as in a budget.
	MetricScore = "score"
)

// Opportunity ids. Both engines use the same ones.
const (
	FindingRenderBlocking = "render_blocking_resources"
	FindingEarlyScript    = "script_before_paint"
	FindingHTTP2          = "http2"
	FindingCompression    = "text_compression"
	FindingImageSize      = "oversized_images"
	FindingImageEncoding  = "image_encoding"
	FindingLazyLCP        = "lcp_lazy_loaded"
	FindingLateLCP        = "lcp_late_discovery"
	FindingRedirects      = "redirects"
	FindingSlowServer     = "server_response_time"
	FindingUnusedJS       = "unused_javascript"
	FindingUnusedCSS      = "unused_css"
)

// AuditResult is an audit's answer: the report of one run, or of the median run of several.
type AuditResult struct {
	Metadata AuditMetadata `json:"metadata"`
	Report   AuditReport   `json:"report"`
}

// AuditRun is one measured load: its result, and the bulky parts that only the HTML report shows.
type AuditRun struct {
	AuditResult
	Filmstrip    []FilmstripFrame `json:"filmstrip,omitempty"`
	StepPictures []FilmstripFrame `json:"step_pictures,omitempty" doc:"The screen after each step"`
	Waterfall    []AuditRequest   `json:"waterfall,omitempty" doc:"In order of start; at most 500"`
	Usage        []HostUsage      `json:"usage,omitempty" doc:"Totals over all requests, also those that the waterfall leaves out"`
	// StepRequests are the slowest of each step, by its name. Their times count from its input.
	StepRequests map[string][]AuditRequest `json:"step_requests,omitempty"`
	Look         *Look                     `json:"look,omitempty"`
	// TabURL is the page of a run that named none, with its secrets, for the next run. It is never stored.
	TabURL string `json:"tab_url,omitempty"`
	// Cores is the mean CPU that the lease of a sweep's run has used, its browser's start included. It is never stored.
	Cores float64 `json:"cores,omitempty"`
	// Changes are the moments at which the screen changed. They leave the lease only as a file.
	Changes []FilmstripFrame `json:"-"`
}

// AuditMetadata says what was measured, and how.
type AuditMetadata struct {
	URL               string           `json:"url"`
	FinalURL          string           `json:"final_url" doc:"The address that the tab showed when the run ended"`
	Timestamp         time.Time        `json:"timestamp"`
	Device            string           `json:"device"`
	FormFactor        string           `json:"form_factor" enum:"mobile,desktop" doc:"Which scoring curves were used"`
	Engine            string           `json:"engine" enum:"native,lighthouse"`
	Rules             int              `json:"measuring_rules,omitempty" doc:"The version of the rules by which it was measured; absent for 1"`
	Cache             string           `json:"cache,omitempty" enum:"cold,warm"`
	Runs              int              `json:"runs,omitempty" doc:"How many runs were measured; the report is that of the median run"`
	Browser           string           `json:"browser,omitempty" doc:"Chrome's product name and version"`
	Conditions        emulation.Report `json:"conditions" doc:"The conditions that were in force"`
	Fidelity          Fidelity         `json:"fidelity" doc:"How well the conditions were delivered"`
	Tunnel            *TunnelReport    `json:"tunnel,omitempty" doc:"What the tunnel added, if the run used one"`
	LighthouseVersion string           `json:"lighthouseVersion,omitempty" doc:"Only if Lighthouse ran"`
}

// AuditReport says how slow a page is, why, and what to do first.
type AuditReport struct {
	Problems    []Problem     `json:"problems,omitempty" doc:"Why these numbers are not those of the page that was asked for; any fails a gate"`
	Score       *int          `json:"score" doc:"0 to 100; null if a weighted metric could not be measured"`
	ScoreReason string        `json:"score_reason,omitempty" doc:"Why the score is null"`
	ScoreSpread *MetricSpread `json:"score_spread,omitempty" doc:"Over all runs, if there were several"`
	Partial     string        `json:"partial,omitempty" enum:"load_timeout,never_quiet,page_hung,trace_truncated" doc:"Why the run ended before the page had settled; see warnings"`
	Warnings    []string      `json:"warnings,omitempty"`
	Rules       []RuleHits    `json:"rules,omitempty" doc:"What each rule did in all runs together, in their order"`
	Replay      *ReplayReport `json:"replay,omitempty" doc:"On a recording: how the requests of all runs matched"`
	AuditCounts AuditCounts   `json:"audit_counts"`
	Metrics     []AuditMetric `json:"metrics"`
	journey.Timings
	JourneySpreads  map[string]*MetricSpread `json:"journey_spreads,omitempty" doc:"Over all runs, if there were several; by ids such as orders.duration"`
	Opportunities   []Opportunity            `json:"opportunities" doc:"Largest saving first"`
	Diagnostics     AuditDiagnostics         `json:"diagnostics"`
	PageStats       PageStats                `json:"page_stats"`
	Recommendations []string                 `json:"prioritized_recommendations" doc:"Largest gain first"`
	Artifacts       []AuditArtifact          `json:"artifacts,omitempty"`
}

// Metric returns the metric with the given id, or nil.
func (r *AuditReport) Metric(id string) *AuditMetric {
	for i := range r.Metrics {
		if r.Metrics[i].ID == id {
			return &r.Metrics[i]
		}
	}
	return nil
}

// AuditCounts counts the checks of a run by outcome.
type AuditCounts struct {
	Failed        int `json:"failed"`
	Passed        int `json:"passed" doc:"Checks with a score of 0.9 or more"`
	Manual        int `json:"manual"`
	Informative   int `json:"informative"`
	NotApplicable int `json:"not_applicable"`
}

// AuditMetric is one measured value. A metric that could not be taken is null and has a reason.
type AuditMetric struct {
	ID                 string        `json:"id" enum:"lcp,fcp,si,tti,cls,tbt,ttfb,inp"`
	Score              *float64      `json:"score" doc:"0 to 1"`
	Value              *float64      `json:"value_ms" doc:"Milliseconds; for cls the unitless value"`
	Unit               string        `json:"unit" enum:"ms,unitless"`
	Reason             string        `json:"reason,omitempty" doc:"Why the value is null, or only a lower bound"`
	PassesCoreWebVital *bool         `json:"passes_core_web_vital,omitempty" doc:"Within the limit of good, on every device: lcp 2500, cls 0.1, fcp 1800, tbt 200"`
	ElementType        string        `json:"element_type,omitempty" enum:"image,text,heading,video,resource"`
	ElementSelector    string        `json:"element_selector,omitempty"`
	ElementURL         string        `json:"element_url,omitempty"`
	ElementContent     string        `json:"element_content,omitempty" doc:"At most 100 characters"`
	Phases             *LCPPhases    `json:"phases,omitempty"`
	Spread             *MetricSpread `json:"spread,omitempty" doc:"Over all runs, if there were several"`
}

// LCPPhases splits LCP into parts that add up to it. For text the two load phases are 0.
type LCPPhases struct {
	TTFB         float64 `json:"ttfb_ms" doc:"Until the document's first byte"`
	LoadDelay    float64 `json:"load_delay_ms" doc:"From then until the image was requested"`
	LoadDuration float64 `json:"load_duration_ms" doc:"Until the image had arrived"`
	RenderDelay  float64 `json:"render_delay_ms" doc:"Until the element was painted"`
}

// MetricSpread is a metric's range over the runs in which it could be measured.
type MetricSpread struct {
	Min    float64    `json:"min"`
	Median float64    `json:"median"`
	Max    float64    `json:"max"`
	Runs   int        `json:"runs" doc:"How many runs gave a value"`
	Values []*float64 `json:"values,omitempty" doc:"One for each run, in order; null where it was not measured, or is only a lower bound"`
	Reason string     `json:"reason,omitempty" doc:"Why the first null among the values is null"`
}

// Opportunity is a finding with an estimate of what mending it would save.
type Opportunity struct {
	ID        string                `json:"id" doc:"render_blocking_resources, script_before_paint, http2, text_compression, oversized_images, image_encoding, lcp_lazy_loaded, lcp_late_discovery, redirects, server_response_time, unused_javascript or unused_css"`
	SavingsMS float64               `json:"savings_ms"`
	SavingsKB float64               `json:"savings_kb,omitempty"`
	Severity  string                `json:"severity" enum:"critical,serious,moderate,minor"`
	Resources []OpportunityResource `json:"resources"`
	Omitted   int                   `json:"omitted" doc:"Resources left off the list"`
}

// OpportunityResource is one resource's part in an opportunity.
type OpportunityResource struct {
	URL          string  `json:"url"`
	SavingsMS    float64 `json:"savings_ms"`
	SizeKB       float64 `json:"size_kb" doc:"Transferred size"`
	SavingsKB    float64 `json:"savings_kb,omitempty"`
	Type         string  `json:"type" enum:"document,js,css,img,font,media,other"`
	IsThirdParty bool    `json:"is_third_party"`
}

// AuditDiagnostics names the causes of blocking time and layout shifts.
type AuditDiagnostics struct {
	ScriptTimeMS      float64       `json:"script_time_ms" doc:"Main-thread time spent parsing, compiling and running JavaScript"`
	MaxPotentialFIDMS *float64      `json:"max_potential_fid_ms,omitempty" doc:"The longest task after the first paint; absent if it is not known"`
	UncaughtErrors    int           `json:"uncaught_errors,omitempty" doc:"How many the page threw; a warning has the first"`
	Content           *PageContent  `json:"content,omitempty" doc:"What a comparison tells pages apart by; absent if expect names text or a selector"`
	LongTasks         []ScriptTasks `json:"long_tasks,omitempty" doc:"Tasks of 50 ms or more by script, worst first; at most 5"`
	LayoutShifts      []LayoutShift `json:"layout_shifts,omitempty" doc:"Worst first; at most 5"`
	journey.Profile
}

// PageContent is a little of what a page showed when its load had ended.
type PageContent struct {
	Title      string `json:"title,omitempty" doc:"At most 80 characters"`
	Characters int    `json:"characters" doc:"Of its text outside headers, footers and side bars, frames included; counting stops near 10,000"`
}

// ScriptTasks sums up the long tasks of one script.
type ScriptTasks struct {
	URL          string  `json:"url" doc:"The script or document; empty for the browser's own work"`
	Count        int     `json:"count"`
	TotalMS      float64 `json:"total_ms"`
	LongestMS    float64 `json:"longest_ms"`
	BlockingMS   float64 `json:"blocking_ms" doc:"The tasks' time beyond 50 ms each"`
	IsThirdParty bool    `json:"is_third_party"`
}

// LayoutShift is an element that moved, and what moved it.
type LayoutShift struct {
	Selector      string  `json:"selector,omitempty" doc:"The element that moved most"`
	Score         float64 `json:"score"`
	Cause         string  `json:"cause,omitempty" enum:"unsized_media,web_font,injected_iframe,injected_content"`
	CauseSelector string  `json:"cause_selector,omitempty"`
	CauseURL      string  `json:"cause_url,omitempty"`
}

// PageStats counts what the page loaded, in all its frames and workers.
type PageStats struct {
	TotalSizeKB      float64        `json:"total_size_kb" doc:"Transferred size"`
	TotalRequests    int            `json:"total_requests"`
	ResourceCounts   ResourceCounts `json:"resource_counts"`
	ThirdPartySizeKB float64        `json:"third_party_size_kb"`
	ThirdParties     []ThirdParty   `json:"third_parties,omitempty" doc:"Largest first; at most 5"`
	MainThreadMS     float64        `json:"main_thread_blocking_time_ms" doc:"All main-thread work"`
}

// ResourceCounts counts requests by type.
type ResourceCounts struct {
	JS    int `json:"js"`
	CSS   int `json:"css"`
	Img   int `json:"img"`
	Font  int `json:"font"`
	Media int `json:"media"`
	Other int `json:"other"`
}

// HostUsage is what a run loaded of one type from one host.
type HostUsage struct {
	Host         string  `json:"host"`
	Type         string  `json:"type" enum:"document,js,css,img,font,media,other"`
	Requests     int     `json:"requests"`
	SizeKB       float64 `json:"size_kb" doc:"Transferred size"`
	IsThirdParty bool    `json:"is_third_party,omitempty"`
}

// ThirdParty is what one other registrable domain contributed.
type ThirdParty struct {
	Domain   string  `json:"domain"`
	Requests int     `json:"requests"`
	SizeKB   float64 `json:"size_kb"`
}

// AuditArtifact refers to a file that an audit made.
type AuditArtifact struct {
	Kind      string `json:"kind" enum:"trace,har,html,filmstrip,video,lighthouse_json,lighthouse_html"`
	ID        string `json:"id"`
	URL       string `json:"url,omitempty"`
	SizeBytes int64  `json:"size_bytes,omitempty"`
}

// Filmstrip is the content of an artifact of the kind filmstrip.
type Filmstrip struct {
	Format int              `json:"v"`
	Frames []FilmstripFrame `json:"frames" doc:"Each change of the screen, in order; at most 100"`
}

// FilmstripFormat is the version of Filmstrip's stored form.
const FilmstripFormat = 1

// FilmstripFrame is what the screen showed at one moment of a run.
type FilmstripFrame struct {
	TimeMS float64 `json:"time_ms" doc:"Since the navigation began"`
	JPEG   []byte  `json:"jpeg"`
}

// AuditRequest is one row of a run's waterfall. Times count from the start of the navigation.
type AuditRequest struct {
	URL            string  `json:"url"`
	Type           string  `json:"type" enum:"document,js,css,img,font,media,other"`
	Status         int     `json:"status,omitempty"`
	Protocol       string  `json:"protocol,omitempty"`
	StartMS        float64 `json:"start_ms"`
	ResponseMS     float64 `json:"response_ms,omitempty" doc:"When the headers arrived"`
	EndMS          float64 `json:"end_ms" doc:"The end of the run, if the request was still open"`
	SizeKB         float64 `json:"size_kb"`
	IsThirdParty   bool    `json:"is_third_party,omitempty"`
	RenderBlocking bool    `json:"render_blocking,omitempty"`
	FromCache      bool    `json:"from_cache,omitempty"`
	Error          string  `json:"error,omitempty" doc:"Chrome's network error, or unfinished"`
}
