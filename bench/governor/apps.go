package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/internal/median"
)

var apps = []struct{ name, path string }{
	{"Swagger UI", "/swagger.html"},
	{"reveal.js", "/reveal/demo.html"},
	{"Python docs", "/python/library/functions.html"},
}

// load is one cold load of a page.
type load struct {
	LCP       float64 `json:"lcp"`
	LongTasks float64 `json:"long_tasks"`
	fidelity  farm.Fidelity
}

// load loads url in a fresh context, with the throttle on for that time only.
func (l *lease) load(url, engine string, rate float64) (result load) {
	vitals, err := testdata.ReadFile("testdata/vitals.js")
	check(err)
	id, dispose, err := l.NewPrivateContext(l.ctx)
	check(err)
	defer dispose()
	tab, err := l.NewTab(l.ctx, id)
	check(err)
	l.throttle(engine, rate)
	defer l.unthrottle()
	start := time.Now()
	l.navigate(tab, url)
	l.eval(tab, string(vitals), &result)
	result.fidelity = l.monitor.Since(start)
	return result
}

// launchForLoads starts leases with no tab: under cdp an idle one would take a
// core from the page that is measured.
func (b *bench) launchForLoads(n int) ([]*lease, func()) {
	for _, path := range []string{"/swagger/swagger-ui.css", apps[1].path, apps[2].path} {
		request, err := http.NewRequestWithContext(b.ctx, http.MethodHead, b.site+path, nil)
		check(err)
		reply, err := http.DefaultClient.Do(request)
		check(err)
		check(reply.Body.Close())
		if reply.StatusCode != http.StatusOK {
			check(fmt.Errorf("%s is missing: run npm ci, install python3.11-doc, and start from the repository's root", path))
		}
	}
	leases, closeAll := b.launchMany(n)
	for _, l := range leases {
		check(l.CloseTab(l.ctx, l.tab))
		l.load(b.site+apps[0].path, "cdp", 1) // a browser's first load is slower
	}
	return leases, closeAll
}

func (b *bench) apps() {
	leases, closeAll := b.launchForLoads(4)
	defer closeAll()
	rounds := 3 * b.rounds // Loads vary far more than fixed work does.
	heading(fmt.Sprintf("Real apps at 4x, against `cdp` running alone (%d rounds)", rounds), "App", "Metric", "`cdp` alone", "`governor` alone", "Within 10%",
		"`cdp`, four at once", "`governor`, four at once", "Within 20%")
	for _, app := range apps {
		setups := []struct {
			engine        string
			leases, every int // It takes part in one round of every so many.
			loads         []load
		}{{"cdp", 1, 1, nil}, {"governor", 1, 1, nil}, {"cdp", 4, rounds, nil}, {"governor", 4, 2, nil}}
		for round := range rounds {
			for i, s := range setups {
				if round%s.every == 0 {
					setups[i].loads = append(s.loads, together(leases[:s.leases], func(l *lease) load { return l.load(b.site+app.path, s.engine, 4) })...)
				}
			}
		}
		report := func(metric string, of func(load) float64) {
			var ms [4]float64
			for i, s := range setups {
				ms[i] = medianOf(s.loads, of)
			}
			cell := func(i int) string { return fmt.Sprintf("%.0f ms", ms[i]) }
			row(app.name, metric, cell(0), cell(1), within(ms[1], ms[0], 10), cell(2), cell(3), within(ms[3], ms[0], 20))
		}
		report("LCP", func(l load) float64 { return l.LCP })
		report("long tasks", func(l load) float64 { return l.LongTasks })
	}
}

func medianOf(loads []load, of func(load) float64) float64 {
	var values []float64
	for _, l := range loads {
		values = append(values, of(l))
	}
	return median.Of(values)
}

// starve runs so many busy loops for each core until the function is called.
func (b *bench) starve(perCore int) (stop func()) {
	ctx, cancel := context.WithCancel(b.ctx)
	var loops []*exec.Cmd
	for range perCore * runtime.NumCPU() {
		// The loop ends by itself should this process die.
		loop := exec.CommandContext(ctx, "sh", "-c", "while kill -0 $PPID; do :; done")
		if err := loop.Start(); err != nil {
			cancel()
			check(err)
		}
		loops = append(loops, loop)
	}
	return func() {
		cancel()
		for _, loop := range loops {
			_ = loop.Wait() // it was killed
		}
	}
}

func (b *bench) fidelity() {
	leases, closeAll := b.launchForLoads(1)
	defer closeAll()
	heading("Fidelity of loads of "+apps[0].name, "Throttle", "Host", "LCP", "Time lost", "Neighbours", "`contended`", "As it should be")
	for _, throttle := range []struct {
		engine string
		rate   float64
	}{{"cdp", 1}, {"cdp", 4}, {"governor", 4}} {
		for _, loops := range []int{0, 6} {
			host, runs := "quiet", 4*b.rounds
			if loops > 0 {
				host, runs = fmt.Sprintf("%d busy loops a core", loops), (b.rounds+1)/2 // such a load takes up to half a minute
			}
			loads, contended := make([]load, runs), 0
			func() {
				defer b.starve(loops)()
				for i := range loads {
					if loads[i] = leases[0].load(b.site+apps[0].path, throttle.engine, throttle.rate); loads[i].fidelity.Contended() {
						contended++
					}
				}
			}()
			row(strings.Replace(fmt.Sprintf("`%s` %gx", throttle.engine, throttle.rate), "`cdp` 1x", "none", 1), host,
				fmt.Sprintf("%.0f ms", medianOf(loads, func(l load) float64 { return l.LCP })),
				fmt.Sprintf("%.0f%%", medianOf(loads, func(l load) float64 { return l.fidelity.Evidence.LostPercent })),
				fmt.Sprintf("%.1f cores", medianOf(loads, func(l load) float64 { return l.fidelity.Evidence.NeighbourCores })),
				fmt.Sprintf("%d of %d", contended, runs), verdict(loops == 0 && 20*contended <= runs || loops > 0 && contended == runs))
		}
	}
}
