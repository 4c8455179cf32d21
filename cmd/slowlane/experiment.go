package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/experiment"
	"slowlane/farm/report/experimentreport"
	"slowlane/farm/sweep"
)

// experimentFlags are what slowlane experiment is told.
type experimentFlags struct {
	*pageFlags
	req   experiment.Request
	files []string
	out   string
}

func experimentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "experiment URL", Short: "Measure what changes to a page would save, with no deploy", Args: cobra.MaximumNArgs(1),
		Long: "Record a page, turn its findings into changes, and measure each against the untouched page, then the winners together.\n" +
			"Each comes with a patch. --rules and --file are a change of your own. Conditions that are left out are mobile, Slow 4G and 4x.",
		Example: "  slowlane experiment https://shop.example/ --out fixes/\n  slowlane experiment http://localhost:3000 --file /app.js=dist/app.js --only rules",
	}
	e := &experimentFlags{}
	e.pageFlags = newPageFlags(cmd, &e.req.Request)
	f := cmd.Flags()
	f.StringArrayVar(&e.files, "file", nil, "a local file in place of a response, as /app.js=dist/app.js; repeatable")
	f.StringSliceVar(&e.req.Only, "only", nil, "try only these changes, such as defer-scripts, drop, or rules for your own")
	f.StringVar(&e.req.Metric, "metric", "", "what is to improve, such as orders.duration (default what each change is for, mostly lcp)")
	e.req.Runs = f.Int("runs", experiment.DefaultRuns, "the most pairs of runs that a change gets")
	f.StringVar(&e.out, "out", "", "a directory for report.html, experiments.json, and each gain's patch and files")
	cmd.RunE = e.run
	return cmd
}

func (e *experimentFlags) parse(args []string) error {
	if err := e.pageFlags.parse(args); err != nil {
		return err
	} else if len(args) == 0 && !e.site.replays() {
		return farm.Invalid("the URL to experiment on is missing").WithHint("Write slowlane experiment https://shop.example/, or give --replay.")
	}
	for _, pair := range e.files {
		at := strings.LastIndex(pair, "=")
		if at < 0 {
			return farm.Invalid("--file %.100q has no =", pair).WithHint("Write it as /app.js=dist/app.js.")
		}
		content, err := readFile(pair[at+1:], sweep.MaxPlanBytes)
		if err == nil && len(content) == 0 {
			err = errors.New("it is empty")
		}
		if err != nil {
			return farm.Invalid("--file %.100s: %v", pair, err).WithHint("Name the file that is to be the response.")
		}
		e.req.Rules = append(e.req.Rules, farm.Rule{Match: pair[:at], Respond: &farm.RuleResponse{BodyBase64: content}})
	}
	return e.req.Check()
}

func (e *experimentFlags) run(cmd *cobra.Command, args []string) error {
	if err := e.parse(args); err != nil {
		return err
	}
	undo, err := makeOut(e.out)
	if err != nil {
		return err
	}
	defer undo()
	ctx := cmd.Context()
	c, done, err := e.reach(ctx)
	if err != nil {
		return err
	}
	defer done()
	show, stop := showProgress(cmd.ErrOrStderr())
	result, err := c.RunExperiment(ctx, e.req, show)
	stop()
	if err != nil {
		return ended(ctx, err, result.ID, func(ctx context.Context, id string) error {
			_, err := c.CancelExperiment(ctx, id)
			return err
		})
	}
	where, saveErr := "Add --out DIR to keep the patches, their files and the HTML report.", error(nil)
	if e.out != "" {
		where, saveErr = "Saved in "+e.out+": report.html, experiments.json, and for each gain its patch and files.", e.save(ctx, c, result)
	} else if e.url != "" && result.Report != nil {
		where = "Report: " + result.Report.URL
	}
	err = e.print(cmd, result, func(w io.Writer) { fmt.Fprint(w, experimentreport.Text(result.Result)) })
	fmt.Fprintln(cmd.ErrOrStderr(), where)
	return cmp.Or(saveErr, err)
}

// save writes each gain's patch as ID.patch, or as ID.txt if that is only words, and its files under ID/.
func (e *experimentFlags) save(ctx context.Context, c *client.Client, result experiment.Experiment) error {
	var text bytes.Buffer
	err := printJSON(&text, result)
	write := func(name string, content io.Reader) {
		if err == nil {
			_, err = saveFile(filepath.Join(e.out, name), content, ordinaryFile)
		}
	}
	fetch := func(name string, file experiment.File) {
		if !filepath.IsLocal(name) {
			err = cmp.Or(err, fmt.Errorf("%.200q is no path under --out", name))
		}
		name = filepath.Join(e.out, name)
		if err == nil {
			err = cmp.Or(os.MkdirAll(filepath.Dir(name), 0o777), saveArtifact(ctx, c, file.ArtifactID, name))
		}
	}
	write("experiments.json", &text)
	if result.Report != nil {
		fetch("report.html", *result.Report)
	}
	for _, t := range result.Experiments {
		if !t.IsGain() {
			continue
		}
		name := strings.ReplaceAll(filepath.Base(t.ID), ":", "-")
		if strings.Contains(t.Patch, "\n+++ b/") {
			write(name+".patch", strings.NewReader(t.Patch))
		} else {
			write(name+".txt", strings.NewReader(t.Patch))
		}
		for _, file := range t.Files {
			if file.Path == experiment.DiffFile {
				fetch(name+".patch", file)
			} else {
				fetch(filepath.Join(name, file.Path), file)
			}
		}
	}
	return err
}
