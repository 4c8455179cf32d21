// Command link measures the link network engine beside the cdp engine, and what
// the unshaped proxy adds to a request. It prints Markdown tables.
//
//	go run ./bench/link
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"slowlane/browser/chrome"
	"slowlane/emulation"
)

func main() {
	name := flag.String("chrome", os.Getenv("SLOWLANE_CHROME"), "the Chrome to run; by default the one that the farm would find")
	parallel := flag.Int("parallel", 3, "leases at once; they mostly wait")
	only := flag.String("presets", "", "measure only presets whose name contains this")
	flag.Parse()
	if err := bench(*name, max(1, *parallel), *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench/link:", err)
		os.Exit(1)
	}
}

func bench(name string, parallel int, only string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	path, err := chrome.Find(name)
	if err != nil {
		return err
	}
	var runs []*run
	for _, p := range emulation.Presets() {
		if p.Offline || p.Name == emulation.PresetNoThrottle || !strings.Contains(p.Name, only) {
			continue
		}
		runs = append(runs, &run{preset: p.Name, engine: emulation.EngineLink})
		if p.CDP != nil {
			runs = append(runs, &run{preset: p.Name, engine: emulation.EngineCDP})
		}
	}
	if len(runs) == 0 {
		return fmt.Errorf("no preset's name contains %q", only)
	}

	overheads, err := measureOverhead(ctx, path)
	if err != nil {
		return err
	}
	if err := measureAll(ctx, path, runs, parallel); err != nil {
		return err
	}
	fmt.Printf("## The link\n\n`go run ./bench/link` on %d cores, %s/%s, with %d leases at once.\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, parallel)
	printPresets(runs)
	printKinds(runs)
	printShared(runs)
	printOverhead(overheads)
	return nil
}

func measureAll(ctx context.Context, path string, runs []*run, parallel int) error {
	var all sync.WaitGroup
	slots, failures := make(chan struct{}, parallel), make([]error, len(runs))
	for i, r := range runs {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
			defer cancel()
			start := time.Now()
			if err := r.measure(ctx, path); err != nil {
				failures[i] = fmt.Errorf("%s on %s: %w", r.preset, r.engine, err)
			}
			fmt.Fprintf(os.Stderr, "%s on %s: %.0f s\n", r.preset, r.engine, time.Since(start).Seconds())
		})
	}
	all.Wait()
	return errors.Join(failures...)
}
