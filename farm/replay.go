package farm

import (
	"fmt"
	"slices"
	"strings"

	"slowlane/internal/clip"
)

// maxReplayListed bounds each list of a ReplayReport, and maxReplayURL its addresses.
const maxReplayListed, maxReplayURL = 50, 300

// ReplayReport says how a page's requests matched a recording.
type ReplayReport struct {
	Exact   int               `json:"exact" doc:"Requests that were recorded just so"`
	Near    []ReplayedRequest `json:"near" doc:"Those answered by one that differed, as in a time or a random number; one for each path, at most 50"`
	Missed  []ReplayedRequest `json:"missed" doc:"Those that failed for lack of an answer; one for each path, at most 50"`
	Masked  int               `json:"masked,omitempty" doc:"Answers in whose body an export has masked a secret"`
	Omitted int               `json:"omitted,omitempty" doc:"Requests that the lists had no room for"`
}

// ReplayedRequest stands for the requests to one path.
type ReplayedRequest struct {
	Method  string `json:"method"`
	URL     string `json:"url" doc:"That of the first"`
	Count   int    `json:"count"`
	Matters bool   `json:"matters,omitempty" doc:"The page may be another one without it, so it fails a gate"`
}

// NoteNear counts a request that a similar one has answered.
func (r *ReplayReport) NoteNear(method, address string) {
	r.list(&r.Near, ReplayedRequest{method, clip.End(address, maxReplayURL), 1, false})
}

// NoteMissed counts a request that got no answer.
func (r *ReplayReport) NoteMissed(method, address string, matters bool) {
	r.list(&r.Missed, ReplayedRequest{method, clip.End(address, maxReplayURL), 1, matters})
}

func (r *ReplayReport) list(list *[]ReplayedRequest, q ReplayedRequest) {
	pathOf := func(address string) string { path, _, _ := strings.Cut(address, "?"); return path }
	same := slices.IndexFunc(*list, func(o ReplayedRequest) bool {
		return o.Method == q.Method && o.Matters == q.Matters && pathOf(o.URL) == pathOf(q.URL)
	})
	lesser := slices.IndexFunc(*list, func(o ReplayedRequest) bool { return q.Matters && !o.Matters })
	switch {
	case same >= 0:
		(*list)[same].Count += q.Count
	case len(*list) < maxReplayListed:
		*list = append(*list, q)
	case lesser >= 0:
		r.Omitted, (*list)[lesser] = r.Omitted+(*list)[lesser].Count, q
	default:
		r.Omitted += q.Count
	}
}

// Plus returns the sum of two reports, of which either may be nil.
func (r *ReplayReport) Plus(other *ReplayReport) *ReplayReport {
	if r == nil && other == nil {
		return nil
	}
	sum := &ReplayReport{Near: []ReplayedRequest{}, Missed: []ReplayedRequest{}}
	for _, part := range []*ReplayReport{r, other} {
		if part == nil {
			continue
		}
		sum.Exact, sum.Masked, sum.Omitted = sum.Exact+part.Exact, sum.Masked+part.Masked, sum.Omitted+part.Omitted
		for _, q := range part.Near {
			sum.list(&sum.Near, q)
		}
		for _, q := range part.Missed {
			sum.list(&sum.Missed, q)
		}
	}
	return sum
}

// String is the report in a line, with the first few requests of each list.
func (r *ReplayReport) String() string {
	describe := func(list []ReplayedRequest, what string) string {
		const named = 3
		var names []string
		count := 0
		for i, q := range list {
			count += q.Count
			if i < named {
				names = append(names, clip.End(q.URL, 100))
			}
		}
		if len(list) > named {
			names = append(names, "…")
		}
		return strings.TrimSuffix(fmt.Sprintf("%d %s (%s)", count, what, strings.Join(names, ", ")), " ()")
	}
	line := fmt.Sprintf("%d exact, %s, %s", r.Exact, describe(r.Near, "near"), describe(r.Missed, "missed"))
	if r.Masked > 0 {
		line += fmt.Sprintf("; an export has masked secrets in %d of the answers", r.Masked)
	}
	return line
}

// Problems are the misses that matter, but for those that allowed matches and those that known name already.
func (r *ReplayReport) Problems(allowed RequestPatterns, known []Problem) (problems []Problem) {
	const most = 5
	for _, q := range r.Missed {
		if q.Matters && len(problems) < most && !allowed.Match(q.Method, q.URL) && !slices.ContainsFunc(known, func(p Problem) bool { return p.URL == q.URL }) {
			problems = append(problems, Problem{
				Code: ProblemBrokenPage, URL: q.URL, Message: fmt.Sprintf("the recording has no answer to %s %s", q.Method, q.URL),
				Hint: "Record the page again, with the same steps, device and login. If it is whole without that request, name it in expect.allow_failed.",
			})
		}
	}
	return problems
}

// Look is what a run's page showed in the end, too coarse to be read. It tells whether two runs showed the same.
type Look struct {
	Thumbnail []byte   `json:"thumbnail" doc:"The page as a PNG, at 128 pixels to a screen, of at most 12 screens"`
	Lines     []uint32 `json:"lines" doc:"A checksum of each line of the page's text; at most 1000"`
	Further   []uint32 `json:"further,omitempty" doc:"The same of what scrolling then brought up"`
}
