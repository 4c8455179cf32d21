package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/budget"
	"slowlane/farm/client"
	"slowlane/farm/report/auditreport"
)

// auditFlags are what slowlane audit is told.
type auditFlags struct {
	steps, mapSources []string
	maps              sourceMaps
	*remote
	req     farm.StartAuditRequest
	site    *siteFlags
	tunnel  *tunnelFlags
	budgets []string
	out     string
}

// auditOutput is what --json prints.
type auditOutput struct {
	farm.Audit
	Budgets []budget.Verdict `json:"budgets,omitempty"`
}

func auditCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use: "audit URL", Short: "Measure how a page loads, and say what to mend first", Args: cobra.MaximumNArgs(1),
		Long: "Measure how a page loads, and say what to mend first. Conditions that are left out are mobile, Slow 4G and 4x.\n" +
			"It uses the farm at SLOWLANE_URL, or else a private one. It exits with 1 for a missed budget, or a wrong or broken page.",
		Example: "  slowlane audit http://localhost:3000\n  slowlane audit https://shop.example/ --runs 5 --budget lcp=2500 --out audit/",
	}
	a := &auditFlags{remote: newRemoteOrPrivate(cmd)}
	f := cmd.Flags()
	conditionFlags(f, &a.req.Conditions)
	a.req.Runs = f.Int("runs", 1, "how many loads to measure; the median one is reported")
	f.StringVar(&a.req.Engine, "engine", "", "native (the default) or lighthouse")
	f.StringVar(&a.req.Cache, "cache", "", "cold (the default), or warm to load the page once before each run")
	f.StringVar(&a.req.StateID, "state-id", "", "a saved login state to load the page with")
	f.StringVar(&a.req.SessionID, "session-id", "", "audit with this session's login and conditions; without URL, its current page")
	f.IntVar(&a.req.TabID, "tab-id", 0, "the session's tab, if not the active one")
	number(f, &a.req.TimeoutS, "timeout-s", "seconds that the page gets to load and go quiet (default 45)")
	a.req.Expect = expectFlags(f)
	a.site, a.tunnel = newSiteFlags(cmd), newTunnelFlags(cmd, a.remote)
	stepsFlag(f, &a.steps)
	f.StringArrayVar(&a.mapSources, "source-maps", nil, "a directory, a file or an artifact's id with source maps that the site does not serve; repeatable")
	f.StringSliceVar(&a.budgets, "budget", nil, "exit with 1 above a limit such as lcp=2500, cls=0.1 or STEP.duration=1500, or below score=90; repeatable")
	f.BoolVar(&a.req.Video, "video", false, "also keep a video of the load and the steps")
	f.StringVar(&a.out, "out", "", "a directory for report.html, report.json, the trace and the HAR")
	cmd.RunE = a.run
	return []*cobra.Command{cmd}
}

// expectOver lays what the flags expect over what a plan does.
func expectOver(flags, plan *farm.Expect) *farm.Expect {
	if farm.Fingerprint(flags) == farm.Fingerprint(farm.Expect{}) {
		return plan
	}
	plan = cmp.Or(plan, &farm.Expect{})
	return &farm.Expect{
		URL: cmp.Or(flags.URL, plan.URL), Text: cmp.Or(flags.Text, plan.Text), Selector: cmp.Or(flags.Selector, plan.Selector), Status: cmp.Or(flags.Status, plan.Status),
		AllowFailed: slices.Concat(plan.AllowFailed, flags.AllowFailed), IgnoreRequests: slices.Concat(plan.IgnoreRequests, flags.IgnoreRequests),
	}
}

func expectFlags(f *pflag.FlagSet) *farm.Expect {
	e := &farm.Expect{}
	f.StringVar(&e.URL, "expect-url", "", "where the load must end: a whole URL or a path, with * for any text")
	f.StringVar(&e.Text, "expect-text", "", "text that the page must show")
	f.StringVar(&e.Selector, "expect-selector", "", "a CSS selector that must match a visible element")
	f.IntVar(&e.Status, "expect-status", 0, "the status that the document must have, such as 404 for an app on a static host")
	f.StringArrayVar(&e.AllowFailed, "expect-allow-failed", nil, "a pattern of requests that may fail, such as '/legacy/*'; repeatable")
	f.StringArrayVar(&e.IgnoreRequests, "expect-ignore-requests", nil, "a pattern of requests not to wait for, such as 'POST /poll'; repeatable")
	return e
}

// parse refuses what can be refused without a farm.
func (a *auditFlags) parse(args []string) (budgets []budget.Limit, err error) {
	switch {
	case a.url == "" && a.req.SessionID != "":
		return nil, farm.Invalid("a private farm has no sessions").WithHint("Name the farm that has them with SLOWLANE_URL or --farm.")
	case len(args) > 0:
		a.req.URL, err = args[0], farm.CheckURL(args[0])
	case a.req.SessionID == "":
		err = farm.Invalid("the URL to audit is missing").WithHint("Write slowlane audit https://shop.example/, or give --session-id.")
	}
	if err != nil {
		return nil, err
	}
	if a.req.Steps, err = parseSteps(a.steps); err != nil {
		return nil, err
	}
	if a.maps, err = readSourceMaps(a.mapSources); err != nil {
		return nil, err
	}
	for _, text := range a.budgets {
		limit, err := budget.Parse(text)
		if err == nil {
			err = farm.CheckMetric(limit.ID, a.req.Steps)
		}
		if err != nil {
			return nil, err
		}
		budgets = append(budgets, limit)
	}
	return budgets, cmp.Or(a.site.addTo(&a.req.Headers, &a.req.SiteOptions), a.tunnel.check(), a.req.Expect.Check())
}

func (a *auditFlags) run(cmd *cobra.Command, args []string) error {
	budgets, err := a.parse(args)
	if err != nil {
		return err
	}
	undo, err := makeOut(a.out)
	if err != nil {
		return err
	}
	defer undo()
	ctx := cmd.Context()
	a.keepsLogins = a.req.StateID != ""
	c, done, err := a.clientOrPrivate(ctx, true)
	if err != nil {
		return err
	}
	defer done()
	var pages []string
	if a.req.SessionID == "" { // A session has its own localhost.
		pages = []string{a.req.URL}
	}
	leave, err := a.site.reach(ctx, c, a.tunnel, pages, &a.req.SiteOptions)
	if err != nil {
		return err
	}
	defer leave()
	var removeMaps func()
	if a.req.SourceMaps, removeMaps, err = a.maps.upload(ctx, c); err != nil {
		return err
	}
	defer removeMaps()
	show, stop := showProgress(cmd.ErrOrStderr())
	audit, err := c.RunAudit(ctx, a.req, show)
	stop()
	if err != nil && ctx.Err() != nil {
		interrupted := farm.Errorf(http.StatusServiceUnavailable, farm.CodeInterrupted, "the audit was interrupted").WithHint("Nothing was saved.")
		if a.url != "" && audit.ID != "" {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			if _, err := c.CancelAudit(ctx, audit.ID); err != nil {
				return interrupted.WithHint("It could not be cancelled, and may go on: DELETE /v1/audits/%s stops it.", audit.ID)
			}
			return interrupted.WithHint("It was cancelled on the farm.")
		}
		return interrupted
	} else if err != nil {
		failure := *farm.AsError(err)
		failure.Message = auditreport.Plain(failure.Message) // it may quote the page
		return &failure
	}

	output := auditOutput{Audit: audit}
	for _, limit := range budgets {
		output.Budgets = append(output.Budgets, limit.JudgeAudit(audit.Report))
	}
	files, saveErr := a.save(ctx, c, output)
	if err := errors.Join(saveErr, a.print(cmd, output, func(w io.Writer) {
		parts := []string{auditreport.Text(&farm.AuditResult{Metadata: *audit.Metadata, Report: *audit.Report}), files, audit.Retention, auditreport.Verdicts(output.Budgets)}
		fmt.Fprint(w, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "\n"))
	})); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "slowlane:", err)
		return exitCode(exitFarmFailed)
	}
	if len(audit.Report.Problems) > 0 || slices.ContainsFunc(output.Budgets, func(v budget.Verdict) bool { return !v.Met }) {
		return exitCode(exitCheckFailed)
	}
	return nil
}

// makeOut prepares the directory of --out. undo removes it if it was made here and has stayed empty.
func makeOut(dir string) (undo func(), err error) {
	undo = func() {}
	if _, err := os.Stat(dir); dir != "" && errors.Is(err, os.ErrNotExist) {
		undo = func() { _ = os.Remove(dir) }
	}
	if err := prepareOut(dir); err != nil {
		undo()
		return nil, farm.Invalid("--out: %v", err).WithHint("Name a directory that you may write to.")
	}
	return undo, nil
}

// prepareOut finds out before the audit whether its files can be written.
func prepareOut(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// auditFiles names each kind of artifact in --out.
var auditFiles = map[string]string{
	"html": "report.html", "trace": "trace.json", "har": "network.har", "video": "video.mp4", "lighthouse_json": "lighthouse.json", "lighthouse_html": "lighthouse.html",
}

// save writes the audit's files to --out, and returns lines that say where they are.
func (a *auditFlags) save(ctx context.Context, c *client.Client, output auditOutput) (where string, err error) {
	artifacts := output.Report.Artifacts
	if a.url == "" { // its links end with the private farm
		output.Report.Artifacts, where = nil, "Add --out DIR to keep the HTML report, the trace and the HAR.\n"
	}
	if a.out == "" {
		for _, file := range output.Report.Artifacts {
			where += auditreport.Plain(fmt.Sprintf("%-5s  %s", file.Kind, file.URL)) + "\n"
		}
		return where, nil
	}
	var text bytes.Buffer
	if err := printJSON(&text, output); err != nil {
		return "", err
	}
	if _, err := saveFile(filepath.Join(a.out, "report.json"), &text, ordinaryFile); err != nil {
		return "", err
	}
	names := []string{"report.json"}
	for _, file := range artifacts {
		name, known := auditFiles[file.Kind]
		if !known {
			continue
		}
		if failure := saveArtifact(ctx, c, file.ID, filepath.Join(a.out, name)); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s was not saved: %w", name, failure))
		} else {
			names = append(names, name)
		}
	}
	return fmt.Sprintf("Saved in %s: %s\n", a.out, strings.Join(names, ", ")), err
}

func saveArtifact(ctx context.Context, c *client.Client, id, path string) error {
	content, err := c.Artifact(ctx, id)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = saveFile(path, content, ordinaryFile)
	return err
}
