package journey

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize/english"
)

// A metric's id is STEP.METRIC, STEP.measure:NAME, or for a measure of the load measure:NAME. Those that a load
// has too are spelt alike.
const (
	Duration = "duration"
	INP      = "inp"
	CLS      = "cls"
	Blocking = "tbt"
	LCP      = "lcp"
	FCP      = "fcp"
	TTFB     = "ttfb"
	Requests = "total_requests"
	Size     = "total_kb"

	// MeasurePrefix goes before a measure's name. No step's name holds it.
	MeasurePrefix = "measure:"
)

// Metrics lists those of a step, in the order that reports show them.
func Metrics() []string {
	return []string{Duration, INP, CLS, Blocking, LCP, FCP, TTFB, Requests, Size}
}

// DefaultName is that of the step at an index, if it has none.
func DefaultName(index int) string { return fmt.Sprint("step", index+1) }

// ID names a metric of a step, or with "" a measure of the load.
func ID(step, metric string) string {
	if step = strings.ToLower(strings.TrimSpace(step)); step == "" {
		return metric
	}
	return step + "." + metric
}

// Split is the reverse of ID. Any other id is a metric of no step.
func Split(id string) (step, metric string) {
	if strings.HasPrefix(id, MeasurePrefix) {
		return "", id
	}
	at := strings.Index(id, "."+MeasurePrefix)
	if at < 0 {
		at = strings.LastIndex(id, ".")
	}
	return id[:max(at, 0)], id[at+1:]
}

// IsID reports whether id is of this package's kind.
func IsID(id string) bool { return strings.Contains(id, ".") || strings.HasPrefix(id, MeasurePrefix) }

// Kind is the metric whose unit and tolerances an id has: its last part, or Duration for a measure.
func Kind(id string) string {
	if _, metric := Split(id); !strings.HasPrefix(metric, MeasurePrefix) {
		return metric
	}
	return Duration
}

var synonyms = map[string]string{"blocking": Blocking, "blockingtime": Blocking, "requests": Requests, "kb": Size, "sizekb": Size}

func fold(name string) string {
	return strings.TrimSuffix(strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(name)), "ms")
}

// ParseMetric reads a step's metric as people write it, also by its field in StepTiming.
func ParseMetric(name string) (metric string, known bool) {
	if measure, ok := strings.CutPrefix(strings.TrimSpace(name), MeasurePrefix); ok {
		return MeasurePrefix + strings.TrimSpace(measure), strings.TrimSpace(measure) != ""
	}
	i := slices.IndexFunc(Metrics(), func(m string) bool { return fold(m) == fold(name) || m == synonyms[fold(name)] })
	if i < 0 {
		return "", false
	}
	return Metrics()[i], true
}

// IsMisspelt reports whether name is more likely meant for one of known than for a measure.
func IsMisspelt(name string, known []string) bool {
	return slices.ContainsFunc(known, func(k string) bool { return levenshtein.ComputeDistance(fold(name), fold(k)) <= 1+len(k)/6 })
}

// ParseID reads an id as people write it.
func ParseID(name string) (id string, known bool) {
	step, metric := Split(strings.TrimSpace(name))
	metric, known = ParseMetric(metric)
	id = ID(step, metric)
	return id, known && IsID(id)
}

// IDs lists the metrics that t has a value for.
func (t Timings) IDs() (ids []string) {
	for _, s := range t.Journey {
		for _, metric := range Metrics() {
			if !s.Passive && s.value(metric) != nil {
				ids = append(ids, ID(s.Name, metric))
			}
		}
		for _, m := range s.Measures {
			ids = append(ids, ID(s.Name, MeasurePrefix+m.Name))
		}
	}
	for _, m := range t.Measures {
		ids = append(ids, MeasurePrefix+m.Name)
	}
	return ids
}

// Value returns a metric, and why that is nil or only a lower bound.
func (t Timings) Value(id string) (value *float64, doubt string) {
	name, metric := Split(id)
	s := StepTiming{Measures: t.Measures}
	if name != "" {
		i := slices.IndexFunc(t.Journey, func(s StepTiming) bool { return strings.EqualFold(s.Name, name) })
		if i < 0 || t.Journey[i].Passive {
			return nil, "the run has no such step"
		}
		s = t.Journey[i]
	}
	if value = s.value(metric); value != nil {
		return value, s.Reason
	}
	if metric == INP {
		return nil, "the step was no click, tap or key press"
	} else if strings.HasPrefix(metric, MeasurePrefix) {
		var made []string
		for _, m := range s.Measures[:min(len(s.Measures), 5)] {
			made = append(made, strconv.Quote(m.Name))
		}
		return nil, cmp.Or(s.Reason, "the page made no such measure; it made "+cmp.Or(strings.Join(made, ", "), "none"))
	}
	return nil, cmp.Or(s.Reason, "the step led to no new page that has it")
}

func (s StepTiming) value(metric string) *float64 {
	page := cmp.Or(s.Navigation, &Navigation{})
	switch metric {
	case Duration:
		return &s.DurationMS
	case CLS:
		return &s.CLS
	case Blocking:
		return &s.BlockingMS
	case Requests:
		return new(float64(s.Requests))
	case Size:
		return &s.SizeKB
	case LCP:
		return page.LCPMS
	case FCP:
		return page.FCPMS
	case TTFB:
		return page.TTFBMS
	case INP:
		if s.INP != nil {
			return &s.INP.ValueMS
		}
	}
	if i := slices.IndexFunc(s.Measures, func(m Measure) bool { return MeasurePrefix+m.Name == metric }); i >= 0 {
		return &s.Measures[i].DurationMS
	}
	return nil
}

// String is the step's figures in a line, without those that are nothing.
func (s StepTiming) String() string {
	parts := []string{fmt.Sprintf("%.0f ms", s.DurationMS)}
	add := func(has bool, format string, args ...any) {
		if has {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if i := s.INP; i != nil {
		add(true, "INP %.0f ms (delay %.0f, handlers %.0f, frame %.0f)", i.ValueMS, i.InputDelayMS, i.ProcessingMS, i.PresentationMS)
	}
	add(s.BlockingMS > 0, "blocked %.0f ms", s.BlockingMS)
	add(s.CLS > 0, "CLS %.3f", s.CLS)
	add(s.Requests > 0, "%s of %.0f KB", english.Plural(s.Requests, "request", ""), s.SizeKB)
	if n := s.Navigation; n != nil {
		add(true, "%s to %.80s", strings.ReplaceAll(n.Kind, "_", " "), n.URL)
		add(n.LCPMS != nil, "LCP %.0f ms", *cmp.Or(n.LCPMS, new(0.0)))
	}
	for _, m := range s.Measures[:min(len(s.Measures), 3)] {
		add(true, "%.40q %.0f ms", m.Name, m.DurationMS)
	}
	add(s.Reason != "", "%s", s.Reason)
	return strings.Join(parts, ", ")
}
