// Command pairs measures how often a paired comparison raises a false alarm, and how soon it finds a real change.
// It prints Markdown tables. Run it after make build:
//
//	go run ./bench/pairs [-only alarms|changes] [-comparisons 100] [-pairs 10] [-tries 10]
//
// A smoke run is -comparisons 1 -tries 1.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"html/template"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"slowlane/internal/faultsite"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/pairs:", err)
		os.Exit(1)
	}
}

func run() error {
	only := flag.String("only", "", "alarms or changes")
	comparisons := flag.Int("comparisons", 100, "comparisons of the site with itself")
	pairs := flag.Int("pairs", 10, "the most pairs in each of those")
	tries := flag.Int("tries", 10, "comparisons with each added delay")
	flag.Parse()
	if *comparisons < 1 || *pairs < 2*sweptRuns || *tries < 1 {
		return errors.New("-comparisons and -tries must be 1 or more, and -pairs 10 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *only != "changes" {
		if err := measureAlarms(ctx, *comparisons, *pairs); err != nil {
			return err
		}
	}
	if *only != "alarms" {
		return measureChanges(ctx, *tries)
	}
	return nil
}

// serve answers every path with the page of bench/compare, after a delay.
func serve(delay func(*http.Request) time.Duration) (*httptest.Server, error) {
	page, pageErr := template.ParseFiles("bench/compare/site/page.html")
	script, scriptErr := os.ReadFile("bench/compare/site/page.js")
	if err := errors.Join(pageErr, scriptErr); err != nil {
		return nil, fmt.Errorf("%w; run from the repository's root", err)
	}
	return httptest.NewServer(faultsite.Delayed(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = page.Execute(w, map[string]any{"Script": template.JS(script), "Added": ""}) //nolint:gosec // our own file
	}), delay)), nil
}
