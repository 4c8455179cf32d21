package simfarm

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/internal/wait"
	"slowlane/internal/weburl"
	"slowlane/pool"
)

// Visit is a run that a simulated browser is asked for.
type Visit struct {
	agent.SweepRunRequest
	Conditions emulation.Report
}

// Pages stands in for Chrome and the sites. It takes as long as the run would.
type Pages func(context.Context, Visit) (*farm.AuditRun, error)

// driver is a pool.Driver whose agents are entries in a map behind one HTTP server.
type driver struct {
	place   pool.Place
	pages   Pages
	answers *sync.Map
	server  *httptest.Server

	mu     sync.Mutex
	agents map[string]*simulated // by secret
}

// simulated is one agent.
type simulated struct {
	pool.Instance
	life context.Context
	end  context.CancelFunc
	// conditions is written by the lease, which comes before any run.
	conditions emulation.Report
}

func newDriver(host string, cores float64, pages Pages, answers *sync.Map) *driver {
	d := &driver{place: pool.Place{Driver: "simulated", Backend: host, Host: host, Cores: cores}, pages: pages, answers: answers, agents: map[string]*simulated{}}
	d.server = httptest.NewServer(d)
	return d
}

func (d *driver) Describe(context.Context) (pool.Place, error) { return d.place, nil }

func (d *driver) Start(_ context.Context, spec pool.Spec) (string, error) {
	a := &simulated{Instance: spec.Instance}
	a.life, a.end = context.WithCancel(context.Background())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.agents[spec.Secret] = a
	return d.server.Listener.Addr().String(), nil
}

func (d *driver) List(context.Context) (all []pool.Found, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.agents {
		all = append(all, pool.Found{Instance: a.Instance, Running: true})
	}
	return all, nil
}

func (d *driver) Stop(_ context.Context, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for secret, a := range d.agents {
		if a.ID == id {
			a.end()
			delete(d.agents, secret)
		}
	}
	return nil
}

func (d *driver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	a := d.agents[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	d.mu.Unlock()
	if a == nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	reply, err := d.answer(ctx, a, r.URL.Path, json.NewDecoder(r.Body))
	if err != nil {
		reply = farm.AsError(err)
		w.WriteHeader(farm.AsError(err).Status)
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (d *driver) answer(ctx context.Context, a *simulated, path string, body *json.Decoder) (any, error) {
	if scripted, ok := d.answers.Load(path); ok {
		return scripted.(answer)(ctx, body)
	}
	status := agent.Status{Protocol: agent.Protocol, Seq: 1, Browser: Browser}
	switch path {
	case agent.Check.Path():
		var req agent.CheckRequest
		err := body.Decode(&req)
		if req.After > 0 {
			wait.Sleep(ctx, farm.Seconds(req.WaitS))
		}
		if a.life.Err() != nil {
			status.EndReason = farm.EndReleased
		}
		return status, err
	case agent.Calibrate.Path():
		return 2000, nil
	case agent.Tune.Path():
		var req agent.TuneRequest
		err := body.Decode(&req)
		tier, _ := req.Host.TierOf(req.Conditions)
		return req.Host.WithRate(tier, emulation.TierRate{Rate: TierRate, At: time.Now()}), err
	case agent.Lease.Path():
		var req agent.LeaseRequest
		if err := body.Decode(&req); err != nil {
			return nil, err
		}
		profile, err := req.Conditions.Resolve(req.Host)
		d.mu.Lock()
		defer d.mu.Unlock()
		a.conditions, status.Emulation = profile.Report(), profile.Report()
		return agent.LeaseReply{Status: status}, err
	case agent.Audit.Path(), agent.SweepRun.Path():
		d.mu.Lock()
		visit := Visit{Conditions: a.conditions}
		d.mu.Unlock()
		if err := body.Decode(&visit.SweepRunRequest); err != nil {
			return nil, err
		}
		return d.pages(ctx, visit)
	case agent.End.Path():
		a.end()
	}
	return nil, nil //nolint:nilnil // the other calls have nothing to say
}

// Browser is the name that simulated browsers give.
const Browser = "Simulated/1"

// Load is the run of a small page whose timings follow from its LCP, with all that a real run has.
func Load(v Visit, lcp float64) *farm.AuditRun {
	run := &farm.AuditRun{}
	run.Metadata = farm.AuditMetadata{
		URL: v.URL, FinalURL: v.URL, Timestamp: time.Now().UTC().Truncate(time.Millisecond), Engine: farm.EngineNative,
		Browser: Browser, Conditions: v.Conditions, Fidelity: farm.Fidelity{Status: farm.FidelityOK},
	}
	run.Report.Score = new(max(0, 100-int(lcp/100)))
	for id, value := range map[string]float64{
		farm.MetricLCP: lcp, farm.MetricFCP: lcp - 100, farm.MetricSI: lcp + 10, farm.MetricTTI: lcp + 200, farm.MetricTBT: 120, farm.MetricCLS: 0.012, farm.MetricTTFB: 570,
	} {
		run.Report.Metrics = append(run.Report.Metrics, farm.AuditMetric{ID: id, Value: &value, Unit: "ms"})
	}
	for _, kind := range []string{"document", "js", "css", "img", "font"} {
		run.Waterfall = append(run.Waterfall, farm.AuditRequest{URL: v.URL, Type: kind, EndMS: lcp, SizeKB: 123.4, IsThirdParty: kind == "font"})
		run.Usage = append(run.Usage, farm.HostUsage{Host: weburl.Site(v.URL), Type: kind, Requests: 1, SizeKB: 123.4, IsThirdParty: kind == "font"})
	}
	run.Report.PageStats = farm.PageStats{TotalSizeKB: 617, TotalRequests: len(run.Waterfall)}
	return run
}

// TierRate is the rate that every search for a tier finds.
const TierRate = 1.75
