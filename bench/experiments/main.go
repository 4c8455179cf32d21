// Command experiments holds what experiments predict against what the same fixes really save. It prints Markdown
// tables. Run it after make build:
//
//	go run ./bench/experiments [-only twins|empty|time|real] [-pages minify/1,drop/2]
//
// It needs what bench/audit needs, and patch.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/recording"
	"slowlane/internal/faultsite"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/experiments:", err)
		os.Exit(1)
	}
}

// bench is what all parts share.
type bench struct {
	*rig.Rig
	farm *rig.Farm
	// site is the address of the pages with planted faults.
	site  string
	twins []twin
}

func run() (err error) {
	only := flag.String("only", "twins,empty,time,real", "the parts to run, separated by commas")
	names := flag.String("pages", "", "the twins to measure, such as minify/1, separated by commas")
	flag.Parse()
	parts := strings.Split(*only, ",")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	site := faultsite.Serve()
	defer site.Close()
	b := &bench{site: site.URL}
	if b.Rig, err = rig.New(os.Getenv("SLOWLANE_CHROME")); err != nil {
		return err
	}
	defer b.Close()
	if slices.Contains(parts, "twins") { // Lighthouse goes first, as a timed command waits for every child.
		if err := b.estimate(ctx, *names); err != nil {
			return err
		}
	}
	if b.farm, err = rig.StartFarm(ctx, "up"); err != nil {
		return err
	}
	defer b.farm.Stop()
	measures := map[string]func(context.Context) error{"twins": b.measureTwins, "empty": b.measureEmpty, "time": b.measureTime, "real": b.measureRealSite}
	for _, part := range parts {
		if measures[part] == nil {
			return fmt.Errorf("there is no part %q", part)
		}
		if err := measures[part](ctx); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}

func (b *bench) try(ctx context.Context, path string, req experiment.Request) (experiment.Experiment, error) {
	req.Request = recording.Request{URL: b.site + path}
	return b.farm.RunExperiment(ctx, req, func(farm.Progress) {})
}

// measureEmpty tries changes that only add a comment.
func (b *bench) measureEmpty(ctx context.Context) error {
	const experiments, each = 2, experiment.MaxOwn
	outcomes := map[string]int{}
	for range experiments {
		req := experiment.Request{Only: []string{"empty-0"}}
		for i := range each {
			rule := farm.Rule{Match: "*/fixed.html", Replace: []farm.Replacement{{Find: "</body>", With: fmt.Sprintf("<!--%d--></body>", i)}}}
			req.Changes = append(req.Changes, experiment.Change{ID: fmt.Sprint("empty-", i), Rules: []farm.Rule{rule}})
		}
		e, err := b.try(ctx, "/defer-scripts/1/fixed.html", req)
		if err != nil {
			return err
		}
		for _, trial := range e.Experiments {
			outcomes[trial.Outcome] += one(trial.ID != experiment.TogetherID)
		}
	}
	gains, unchanged, undecided := outcomes[experiment.Improved]+outcomes[experiment.Mixed], outcomes[experiment.Unchanged], outcomes[experiment.Undecided]
	fmt.Println("| Empty changes | Gains | Unchanged | Undecided | Regressed or broken | Target: 1 gain in 20 |\n|--:|--:|--:|--:|--:|---|")
	fmt.Printf("| %d | %d | %d | %d | %d | %s |\n", experiments*each, gains, unchanged, undecided,
		outcomes[experiment.Regressed]+outcomes[experiment.Broken], rig.Verdict(20*gains <= experiments*each))
	return nil
}

// measureTime takes a whole experiment on a page with several faults.
func (b *bench) measureTime(ctx context.Context) error {
	began := time.Now()
	e, err := b.try(ctx, "/all/1/", experiment.Request{})
	if err != nil {
		return err
	}
	took, changes := time.Since(began), 0
	for _, trial := range e.Experiments {
		changes += one(trial.ID != experiment.TogetherID)
		fmt.Fprintln(os.Stderr, trial.ID, trial.Outcome, trial.Pairs)
	}
	fmt.Println("| Changes | Time, with the recording and the winners together | Target: five in 5 minutes |\n|--:|--:|---|")
	fmt.Printf("| %d | %s | %s |\n", changes, took.Round(time.Second), rig.Verdict(changes >= 5 && took <= 5*time.Minute))
	return nil
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}
