// Command audit runs `slowlane audit` beside the Lighthouse CLI, with the same Chrome and conditions, and
// prints Markdown tables of their metrics and costs. Run it after make build, on a quiet machine:
//
//	go run ./bench/audit [-runs 5] [-pages swagger,shop] [-raw FILE]
//
// It needs Linux, `npm ci` and Debian's python3.11-doc.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"slowlane/bench/internal/rig"
)

// sample is one run of one tool on one page, and one line of the raw file.
type sample struct {
	Page  string `json:"page"`
	Tool  string `json:"tool"`
	Round int    `json:"round"`
	// Values holds the metrics that were measured, the score, and wall_s and cpu_s.
	Values  map[string]float64 `json:"values"`
	Element string             `json:"lcp_element"`
	Version string             `json:"version"`
	// Contended is set if Slowlane said that its run was starved of CPU.
	Contended bool `json:"contended,omitempty"`
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/audit:", err)
		os.Exit(1)
	}
}

func run() error {
	runs := flag.Int("runs", 5, "runs of each tool on each page")
	only := flag.String("pages", "", "the pages to measure, separated by commas (default all)")
	raw := flag.String("raw", "", "append each run to this file, and skip the runs that it already holds")
	chromeName := flag.String("chrome", os.Getenv("SLOWLANE_CHROME"), "the Chrome of both tools (default the one that Slowlane finds)")
	flag.Parse()
	chosen, err := rig.Choose(*only)
	if err != nil {
		return err
	}
	if *runs < 1 {
		return errors.New("-runs must be 1 or more")
	}
	samples, err := load(*raw)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := rig.New(*chromeName)
	if err != nil {
		return err
	}
	defer r.Close()

	for round := range *runs {
		for i, p := range append(slices.Clone(chosen), knownShift) {
			// The tools take turns to go first, so that neither always meets the other's leftovers.
			for j := range tools {
				tool := tools[(round+i+j)%len(tools)]
				if slices.ContainsFunc(samples, func(s sample) bool { return s.Page == p.Name && s.Tool == tool && s.Round == round }) {
					continue
				}
				s, err := measure(ctx, r, tool, r.Site.URL+p.Path)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", tool, p.Name, err)
				}
				s.Page, s.Tool, s.Round = p.Name, tool, round
				fmt.Fprintf(os.Stderr, "round %d, %s, %s: %.1f s\n", round+1, p.Name, tool, s.Values[wall])
				if err := save(*raw, s); err != nil {
					return err
				}
				samples = append(samples, s)
			}
		}
	}
	samples = slices.DeleteFunc(samples, func(s sample) bool { return s.Round >= *runs })
	fmt.Print(tables(chosen, samples, *runs), knownTable(samples))
	return nil
}

func load(path string) (samples []sample, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for line := range bytes.Lines(data) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, len(samples)+1, err)
		}
		samples = append(samples, s)
	}
	return samples, err
}

func save(path string, s sample) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(s), file.Close())
}
