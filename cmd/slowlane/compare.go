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
	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/sweep/results"
)

// compareFlags are what slowlane compare is told.
type compareFlags struct {
	*remote
	live        *liveFlags
	options     results.CompareOptions
	format, out string
	effects     []string
}

func compareCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use: "compare BASE HEAD", Short: "Tell whether a site, or a sweep, is slower than another", Args: cobra.ExactArgs(2),
		Long: "Tell whether HEAD is slower than BASE.\n\n" +
			"Two URLs are measured in pairs until it is known, on the farm at SLOWLANE_URL or else a private one. Otherwise BASE and HEAD\n" +
			"are each a results.json, the directory that holds one, or the id of a sweep on the farm.\n" +
			"The exit code is 1 if HEAD regressed or looks worse, or if a page failed or was the wrong one.",
		Example: "  slowlane compare https://shop.example/ https://preview.shop.example/\n" +
			"  slowlane compare http://localhost:3000 http://localhost:3001 --plan plan.yaml --strict --out perf\n" +
			"  slowlane compare base/results.json head/results.json --metrics lcp,tbt --min-effect 5% --format markdown",
	}
	c, f := &compareFlags{remote: newRemoteOrPrivate(cmd)}, cmd.Flags()
	f.StringVar(&c.format, "format", "text", "what to print: text, markdown, json, html, csv or junit")
	f.StringVar(&c.out, "out", "", "also write comparison.html, .md, .json and .xml (JUnit) into this directory")
	f.StringSliceVar(&c.effects, "min-effect", nil, "the least change that counts: a share of the baseline such as 5%, or an amount such as lcp=100")
	number(f, &c.options.Alpha, "alpha", "the highest chance of any alarm when nothing changed (default 0.05)")
	f.StringSliceVar(&c.options.Metrics, "metrics", nil, "what to compare (default lcp,fcp,tbt,cls,inp)")
	f.BoolVar(&c.options.Strict, "strict", false, "also fail on whatever is undecided or missing")
	forBoth := map[string]bool{}
	f.VisitAll(func(flag *pflag.Flag) { forBoth[flag.Name] = true })
	c.live = newLiveFlags(cmd, c.remote)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if !forBoth[flag.Name] && !isURL(args[0]) && !isURL(args[1]) {
				err = farm.Invalid("--%s is for two URLs, and these sweeps have been measured", flag.Name).WithHint("Leave it out.")
			}
		})
		if err != nil {
			return err
		}
		return c.run(cmd, args[0], args[1])
	}
	return []*cobra.Command{cmd}
}

func (c *compareFlags) run(cmd *cobra.Command, base, head string) error {
	if c.asJSON {
		c.format = "json"
	}
	printed, err := sweepreport.Lookup(c.format)
	if err = cmp.Or(err, parseMinEffects(c.effects, &c.options), c.options.Check()); err != nil {
		return err
	}
	undo, err := makeOut(c.out)
	if err != nil {
		return err
	}
	defer undo()
	comparison, whole, err := c.compare(cmd, base, head)
	if err != nil {
		return err
	}
	if c.out != "" {
		if err := writeComparison(c.out, comparison); err != nil {
			return farm.Invalid("--out: %v", err).WithHint("Name a directory that can be written.")
		}
	}
	if err := printed.WriteComparison(cmd.OutOrStdout(), comparison); err != nil || comparison.Passed {
		return err
	} else if !whole {
		return exitCode(exitFarmFailed)
	}
	return exitCode(exitCheckFailed)
}

// compare measures two URLs, or reads two sweeps. whole is false if the measuring was cut short.
func (c *compareFlags) compare(cmd *cobra.Command, base, head string) (_ *results.Comparison, whole bool, err error) {
	if isURL(base) || isURL(head) {
		r, err := c.live.measure(cmd, base, head, c.options, c.out)
		if err != nil {
			return nil, false, err
		}
		comparison, err := results.CompareVariants(r, r.Compare)
		return comparison, r.State == farm.SweepDone, err
	}
	var sides [2]*results.Results
	for i, name := range []string{base, head} {
		if sides[i], err = loadResults(cmd.Context(), c.remote, name); err != nil {
			return nil, false, err
		}
	}
	comparison, err := results.Compare(sides[0], sides[1], c.options)
	return comparison, true, err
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
