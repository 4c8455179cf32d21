package sweepreport

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// shop is a made-up sweep of some pages under 16 conditions. /cart blocks for longer by extraTBT, and /legacy fails.
func shop(seed uint64, pages int, extraTBT float64) *results.Results {
	random := rand.New(rand.NewPCG(seed, 1))
	noise := func(share float64) float64 { return math.Exp(random.NormFloat64() * share) }
	started := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	r := &results.Results{
		ID: fmt.Sprint("sweep_", seed), Name: fmt.Sprint("Release ", seed), State: "done", StartedAt: started, FinishedAt: started.Add(9 * time.Minute),
		Setup:   results.Setup{CPUEngine: "governor", NetworkEngine: "cdp", Cache: "cold"},
		Budgets: results.Budgets{{Users: 1, Limits: map[string]float64{"lcp": 2500, "tbt": 300}}},
	}
	for p := range pages {
		path := fmt.Sprint("/products/item-", p)
		if p < 4 {
			path = []string{"/", "/cart", "/legacy", "/search?q=caf%C3%A9"}[p]
		}
		for i := range 16 {
			c := results.Cell{CellKey: results.CellKey{URL: "https://shop.example" + path, Condition: results.Condition{
				Device: []string{"mobile", "desktop"}[i/8], Network: []string{"Slow 4G", "Fast 4G"}[i/4%2], CPURate: []float64{1, 4}[i/2%2], Users: []int{1, 5}[i%2],
			}}}
			for n := range 7 * c.Users {
				run := results.Run{Round: n / c.Users, User: n % c.Users, Browser: "Chrome/156.0.1.2", BenchmarkIndex: 1850, AuditURL: fmt.Sprintf("https://farm.example/audits/%d-%d-%d", p, i, n)}
				fcp := (400 + float64(p*7%5)*130) * []float64{2, 1}[i/4%2] * (1 + float64(c.Users-1)/10) * noise(0.02)
				tbt := float64(p*3%7) * 14 * c.CPURate * noise(0.08)
				if path == "/cart" {
					tbt += extraTBT
				}
				run.Metrics = results.RunMetrics{FCP: &fcp, LCP: new(fcp*1.4 + 90*c.CPURate*noise(0.1)), TBT: &tbt, CLS: new(float64(p%3) * 0.06), Score: new(math.Round(max(0, 100-fcp/120-tbt/20)))}
				run.Resources = map[string]float64{"total_kb": 480, "total_requests": 31}
				if path == "/legacy" {
					run = results.Run{Round: run.Round, User: run.User, Failure: &farm.Error{Code: "page_failed", Message: "the page answered 503", Hint: "Check the address."}}
				} else if p == 3 && i == 2 && n == 0 {
					run.Fidelity, run.Retries = farm.FidelityContended, 2
				}
				c.Runs = append(c.Runs, run)
			}
			r.Cells = append(r.Cells, c)
		}
	}
	r.Summarize()
	return r
}

func compare(t testing.TB, base, head *results.Results) *results.Comparison {
	t.Helper()
	c, err := results.Compare(base, head, results.CompareOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// render writes a *results.Results or a *results.Comparison.
func render(t testing.TB, name string, v any) string {
	t.Helper()
	f, err := Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	switch v := v.(type) {
	case *results.Results:
		err = f.Write(&out, v)
	case *results.Comparison:
		err = f.WriteComparison(&out, v)
	}
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return out.String()
}
