package api

import (
	"context"
	"math"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"slowlane/farm"
	"slowlane/farm/service"
	"slowlane/farm/session"
)

func (s *Server) metricsRoutes() {
	s.handle(http.MethodGet, "/metrics", byAdmin, echo.WrapHandler(metrics(s.farm)))
}

// readiness is the query of /readyz.
type readiness struct {
	Traffic bool `json:"traffic,omitempty" doc:"For a load balancer: pass while some calls can be served, as with a full Redis or without S3"`
}

func (r readiness) check(ctx context.Context, s *service.Farm) error {
	if r.Traffic {
		return s.Readiness.TakingTraffic(ctx)
	}
	return s.Readiness.Serving(ctx)
}

// Monitoring serves /metrics, /healthz and /readyz to anyone, on any role. It is
// not ready until started is true, or a rollout would replace good workers with bad ones.
func Monitoring(s *service.Farm, started func() bool) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics(s))
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		asked := readiness{Traffic: r.URL.Query().Get("traffic") == "true"}
		if err := asked.check(r.Context(), s); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else if !started() {
			http.Error(w, "the worker has not joined the farm yet", http.StatusServiceUnavailable)
		}
	})
	return routes
}

func metrics(s *service.Farm) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(farmCollector{s}, monitorCollector{s.Monitors}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsGC)))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// farmCollector reads the whole farm's figures from the store at each scrape.
type farmCollector struct{ farm *service.Farm }

// Describe says nothing, which the registry takes as leave not to check.
func (farmCollector) Describe(chan<- *prometheus.Desc) {}

func (c farmCollector) Collect(out chan<- prometheus.Metric) {
	// send takes one label, as a name and a value, or none.
	send := func(kind prometheus.ValueType, name, help string, value float64, label ...string) {
		half := len(label) / 2
		desc := prometheus.NewDesc("slowlane_"+name, help, label[:half], nil)
		if m, err := prometheus.NewConstMetric(desc, kind, value, label[half:]...); err == nil {
			out <- m
		}
	}
	const gauge, counter, upHelp = prometheus.GaugeValue, prometheus.CounterValue, "Whether Redis answered this scrape."
	send(gauge, "build_info", "The release of this process.", 1, "version", farm.Version)

	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var tallies session.Tallies
	ledger, err := c.farm.Sessions.Ledger(ctx)
	if err == nil {
		tallies, err = c.farm.Sessions.Tallies(ctx)
	}
	if err != nil { // A demand of 0 would scale the workers away.
		send(gauge, "redis_up", upHelp, 0)
		return
	}
	send(gauge, "redis_up", upHelp, 1)

	for state, n := range map[string]int{"queued": ledger.Queued, "running": len(ledger.Held)} {
		send(gauge, "sessions", "Sessions, and the leases of audits and sweeps.", float64(n), "state", state)
	}
	send(gauge, "demand", "Running plus queued sessions: the signal to scale workers by.", float64(ledger.Queued+len(ledger.Held)))
	slots, warm, hosts := 0, 0, map[string]bool{}
	for _, w := range ledger.Workers {
		slots, warm, hosts[w.Host] = slots+w.Slots, warm+w.Warm, true
	}
	send(gauge, "workers", "Living workers.", float64(len(ledger.Workers)))
	send(gauge, "slots", "The most leases that the workers hold at once.", float64(slots))
	send(gauge, "warm_browsers", "Browsers that are started and not yet leased.", float64(warm))
	for name := range hosts {
		load := ledger.Host(name)
		send(gauge, "host_cores", "A host's CPU budget.", load.Cores, "host", name)
		send(gauge, "host_charged_cores", "The shares of a host's leases.", load.Charged, "host", name)
	}

	for reason, n := range tallies.Ended {
		send(counter, "sessions_ended_total", "Ended sessions, by end reason.", float64(n), "reason", reason)
	}
	for _, fidelity := range []string{farm.FidelityOK, farm.FidelityContended} {
		send(counter, "runs_total", "Measured loads, by fidelity.", float64(tallies.Runs[fidelity]), "fidelity", fidelity)
	}
	count, buckets := uint64(0), map[float64]uint64{}
	for _, bound := range session.WaitBounds {
		count += tallies.Waits[bound]
		buckets[bound] = count
	}
	count += tallies.Waits[math.Inf(1)]
	wait := prometheus.NewDesc("slowlane_session_wait_seconds", "The time from asking for a browser until it was ready.", nil, nil)
	out <- prometheus.MustNewConstHistogram(wait, count, tallies.Waited.Seconds(), buckets)
}
