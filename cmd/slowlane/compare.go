package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/sweep/results"
)

func compareCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use: "compare BASE HEAD", Short: "Tell whether a sweep is slower than an earlier one", Args: cobra.ExactArgs(2),
		Long: "Tell whether a sweep is slower than an earlier one.\n\n" +
			"BASE and HEAD are each a results.json, the directory that holds one, or the id of a sweep on the farm.\n" +
			"The exit code is 1 if HEAD regressed or looks worse, or if a page failed or was the wrong one.",
		Example: "  slowlane compare base/results.json head/results.json\n  slowlane compare base head --strict --out comparison\n  slowlane compare base head --metrics lcp,tbt --min-effect 5% --format markdown",
	}
	r := newRemote(cmd)
	var options results.CompareOptions
	f := cmd.Flags()
	format := f.String("format", "text", "what to print: text, markdown, json, html, csv or junit")
	out := f.String("out", "", "also write comparison.html, .md, .json and .xml (JUnit) into this directory")
	effects := f.StringSlice("min-effect", nil, "the least change that counts: a share of the baseline such as 5%, or an amount such as lcp=100")
	options.Alpha = f.Float64("alpha", 0.05, "the highest chance of any alarm when nothing changed")
	f.StringSliceVar(&options.Metrics, "metrics", nil, "what to compare (default lcp,fcp,tbt,cls,inp)")
	f.BoolVar(&options.Strict, "strict", false, "also fail on whatever is undecided or missing")
	f.String("chrome", "", "has no effect, as comparing needs no browser; a script may pass audit, sweep and compare the same")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if r.asJSON {
			*format = "json"
		}
		printed, err := sweepreport.Lookup(*format)
		if err = cmp.Or(err, parseMinEffects(*effects, &options), options.Check()); err != nil {
			return err
		}
		var sides [2]*results.Results
		for i, name := range args {
			if sides[i], err = loadResults(cmd.Context(), r, name); err != nil {
				return err
			}
		}
		c, err := results.Compare(sides[0], sides[1], options)
		if err != nil {
			return err
		}
		if *out != "" {
			if err := writeComparison(*out, c); err != nil {
				return farm.Invalid("--out: %v", err).WithHint("Name a directory that can be written.")
			}
		}
		if err := printed.WriteComparison(cmd.OutOrStdout(), c); err != nil || c.Passed {
			return err
		}
		return exitCode(exitCheckFailed)
	}
	return []*cobra.Command{cmd}
}

func parseMinEffects(texts []string, into *results.CompareOptions) error {
	into.MinEffects = map[string]float64{}
	for _, text := range texts {
		id, amount, named := strings.Cut(text, "=")
		share, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
		if !named {
			amount = share
		}
		v, err := strconv.ParseFloat(strings.TrimSpace(amount), 64)
		switch {
		case err != nil || named == isShare:
			return farm.Invalid("--min-effect %.80q is neither a share nor an amount of one metric", text).WithHint("Write 5%% for all metrics, or lcp=100 (in ms) for one.")
		case named:
			into.MinEffects[id] = v
		default:
			into.MinEffectPercent = &v
		}
	}
	return nil
}

var sweepIDForm = regexp.MustCompile(`^sweep_[a-z0-9]+$`)

// loadResults reads a file or a directory, or else asks the farm for the sweep of that id.
func loadResults(ctx context.Context, r *remote, name string) (*results.Results, error) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) && sweepIDForm.MatchString(name) {
		c, err := r.client()
		if err != nil {
			return nil, err
		}
		return c.SweepResults(ctx, name)
	}
	if err == nil && info.IsDir() {
		name = filepath.Join(name, "results.json")
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, farm.Invalid("%v", err).WithHint("Give a results.json, the directory of slowlane sweep --out, or a sweep's id.")
	}
	defer file.Close()
	loaded, err := results.Read(file)
	if err != nil {
		e := *farm.AsError(err)
		e.Message = name + ": " + e.Message
		return nil, &e
	}
	return loaded, nil
}

func writeComparison(dir string, c *results.Comparison) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, name := range []string{"html", "markdown", "json", "junit"} {
		format, err := sweepreport.Lookup(name)
		if err != nil {
			return err
		}
		var data bytes.Buffer
		if err := format.WriteComparison(&data, c); err != nil {
			return err
		}
		if _, err := saveFile(filepath.Join(dir, "comparison"+filepath.Ext(format.FileName)), &data, ordinaryFile); err != nil {
			return err
		}
	}
	return nil
}
