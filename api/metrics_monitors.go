package api

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/watch"
	"slowlane/internal/clip"
)

// maxMonitorValues bounds the series of slowlane_monitor_value. The newest monitors come first.
const maxMonitorValues = 10_000

var (
	monitorValue = prometheus.NewDesc("slowlane_monitor_value", "A median of a monitor's newest point: in milliseconds, but for cls. A mark says why it cannot be taken as it is.",
		[]string{"monitor", "name", "url", "device", "network", "cpu", "users", "metric", "mark"}, nil)
	monitorSteady  = prometheus.NewDesc("slowlane_monitor_steady", "1 if a monitor's health is steady, and else 0. Paused ones are left out.", []string{"monitor", "name"}, nil)
	monitorLastRun = prometheus.NewDesc("slowlane_monitor_last_run_timestamp_seconds", "When the run of a monitor's newest point began.", []string{"monitor", "name"}, nil)
	monitorLeftOut = prometheus.NewDesc("slowlane_monitor_values_full", "1 if slowlane_monitor_value has reached its limit, and leaves older monitors out.", nil, nil)
)

// monitorCollector reads the newest points from the store at each scrape.
type monitorCollector struct{ monitors *watch.Watcher }

func (monitorCollector) Describe(chan<- *prometheus.Desc) {}

func (c monitorCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		if m, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
			out <- m
		}
	}
	flag := map[bool]float64{true: 1}
	values := 0
	hasRoom := func() bool { return values < maxMonitorValues }
	_ = c.monitors.Latest(ctx, hasRoom, func(m monitor.Monitor, cells []monitor.Reading) { // slowlane_redis_up tells of a failure.
		if m.LastRun == nil || m.State == monitor.Paused {
			return
		}
		send(monitorSteady, flag[m.Health == monitor.HealthSteady], m.ID, m.Name)
		send(monitorLastRun, float64(m.LastRun.At.Unix()), m.ID, m.Name)
		for _, cell := range cells {
			page := cell.URL
			if len(page) > 300 { // Two series with the same labels would fail the scrape.
				page = clip.Bytes(page, 280) + farm.Fingerprint(page)[:12]
			}
			for _, id := range monitor.Vitals() {
				if v, measured := cell.Medians[id]; measured && hasRoom() {
					send(monitorValue, v, m.ID, m.Name, page, cell.Device, cell.Network, cell.CPU(), strconv.Itoa(cell.Users), id, cell.Mark)
					values++
				}
			}
		}
	})
	send(monitorLeftOut, flag[!hasRoom()])
}
