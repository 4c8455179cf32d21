// Command reach measures what it costs a page to be intercepted, and to be loaded through the tunnel. Each is
// audited in turns with the same page without. It prints Markdown tables. Run it after make build:
//
//	go run ./bench/reach [-runs 7] [-pages shop,news] [-only intercept|tunnel]
//
// It needs what bench/audit needs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"slowlane/bench/internal/rig"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/median"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/reach:", err)
		os.Exit(1)
	}
}

// bench is what all comparisons share.
type bench struct {
	*rig.Rig
	farm  *rig.Farm
	pages []rig.Page
	runs  int
}

func run() (err error) {
	b := &bench{}
	flag.IntVar(&b.runs, "runs", 7, "audits of each side of a row")
	names := flag.String("pages", "shop", "the pages to measure, separated by commas")
	only := flag.String("only", "", "intercept or tunnel")
	flag.Parse()
	if b.pages, err = rig.Choose(*names); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.Rig, err = rig.New(os.Getenv("SLOWLANE_CHROME")); err != nil {
		return err
	}
	defer b.Close()
	sites := serveSecurely(b.Site.Config.Handler)
	defer sites.close()
	chrome, err := sites.trustingChrome(b.Chrome, b.Dir)
	if err != nil {
		return err
	}
	if b.farm, err = rig.StartFarm(ctx, "up", "SLOWLANE_CHROME="+chrome, "SLOWLANE_WARM=0"); err != nil {
		return err
	}
	defer b.farm.Stop()
	if *only != "tunnel" {
		if err := b.measureIntercept(ctx, sites); err != nil {
			return err
		}
	}
	if *only != "intercept" {
		return b.measureTunnel(ctx)
	}
	return nil
}

// network is a named set of conditions.
type network struct {
	name string
	emulation.Conditions
}

var (
	slowByCDP   = network{"Slow 4G, `cdp`", emulation.Conditions{Network: "Slow 4G", NetworkEngine: emulation.EngineCDP}}
	slowByLink  = network{"Slow 4G, `link`", emulation.Conditions{Network: "Slow 4G", NetworkEngine: emulation.EngineLink}}
	unthrottled = network{"None", emulation.Conditions{Network: emulation.PresetNoThrottle, CPURate: new(1.0)}}
)

// compare audits two sides in turns, and returns the median LCP of each. check judges each audit of side 0 or 1.
func (b *bench) compare(ctx context.Context, sides [2]farm.StartAuditRequest, check func(side int, a farm.Audit) error) (without, with float64, err error) {
	var lcps [2][]float64
	for i := range 2 * b.runs {
		side := (i + i/2) % 2 // each goes first as often
		audit, err := b.farm.RunAudit(ctx, sides[side], func(farm.Progress) {})
		if err != nil {
			return 0, 0, err
		}
		lcp := audit.Report.Metric(farm.MetricLCP).Value
		if lcp == nil || len(audit.Report.Problems) > 0 {
			return 0, 0, fmt.Errorf("%s has no LCP, or has problems: %v", audit.Metadata.URL, audit.Report.Problems)
		}
		if err := check(side, audit); err != nil {
			return 0, 0, err
		}
		lcps[side] = append(lcps[side], *lcp)
	}
	fmt.Fprintln(os.Stderr, lcps)
	return median.Of(lcps[0]), median.Of(lcps[1]), nil
}

// difference is the cells of a row that compare its sides.
func difference(without, with float64) string {
	return fmt.Sprintf("%.0f | %.0f | %+.0f ms, %+.1f%%", without, with, with-without, 100*(with/without-1))
}
