package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/sweep"
)

// sweepFlags are what slowlane sweep FILE is told.
type sweepFlags struct {
	sweepOutput
	dryRun, detach bool
	name, key      string
	site           *siteFlags
	tunnel         *tunnelFlags
	expect         *farm.Expect
}

func sweepCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use: "sweep FILE", Short: "Measure many pages under many conditions, and check budgets", Args: cobra.ExactArgs(1),
		Long: "Measure the pages of a plan, in YAML or JSON, under each of its conditions. It uses the farm at SLOWLANE_URL, where the\n" +
			"sweep goes on if this command ends, or else a private one. It exits with 1 if a budget is missed or a page goes wrong.",
		Example: "  slowlane sweep plan.yaml --dry-run\n  slowlane sweep plan.yaml --out sweep/",
	}
	s := &sweepFlags{sweepOutput: sweepOutput{remote: newRemoteOrPrivate(cmd)}}
	s.flags(cmd)
	f := cmd.Flags()
	f.BoolVar(&s.dryRun, "dry-run", false, "check the plan, count its runs and estimate its time, but start nothing")
	f.BoolVar(&s.detach, "detach", false, "print the sweep's id and leave it to the farm")
	f.StringVar(&s.name, "name", "", "a name for the sweep, in place of the plan's")
	f.StringVar(&s.key, "key", "", "running again with the same key and plan attaches to the same sweep")
	s.site, s.tunnel, s.expect = newSiteFlags(cmd), newTunnelFlags(cmd, s.remote), expectFlags(f)
	cmd.RunE = s.run
	cmd.AddCommand(sweepAttachCommand(), sweepReportCommand(), sweepCancelCommand(), sweepListCommand())
	return []*cobra.Command{cmd}
}

// plan reads the plan, and refuses what can be refused without a farm.
func (s *sweepFlags) plan(path string) (plan sweep.Plan, lines sweep.Lines, err error) {
	if plan, lines, err = sweep.LoadPlan(path); err != nil {
		return plan, nil, err
	}
	if s.url == "" && (s.detach || s.key != "") {
		return plan, nil, farm.Invalid("a private farm ends with this command, so it has no use for --detach or --key").
			WithHint("Name a farm with SLOWLANE_URL or --farm.")
	}
	plan.Name, plan.DryRun, plan.Expect = cmp.Or(s.name, plan.Name), plan.DryRun || s.dryRun, expectOver(s.expect, plan.Expect)
	return plan, lines, cmp.Or(s.site.addTo(&plan.Headers, &plan.SiteOptions), s.tunnel.check(), plan.Check())
}

// openTunnel offers the ports that were named, and those of the plan's pages on localhost, until stop is called.
func (s *sweepFlags) openTunnel(ctx context.Context, c *client.Client, plan *sweep.Plan) (stop func(), err error) {
	if err := s.tunnel.imply(ctx, c, append([]string{plan.Sitemap}, plan.LivePages()...), plan.Hosts); err != nil || len(s.tunnel.ports) == 0 {
		return func() {}, err
	}
	if s.detach {
		return nil, farm.Invalid("the farm reaches port %d of this machine only while this command runs, so it cannot --detach", s.tunnel.ports[0]).
			WithHint("Leave --detach out, or serve the pages where the farm can reach them.")
	}
	if err := plan.FetchLocalSitemap(ctx, s.tunnel.ports); err != nil {
		return nil, err
	}
	s.endsWithCommand = true
	plan.TunnelID, stop, err = s.tunnel.open(ctx, c)
	return stop, err
}

func (s *sweepFlags) run(cmd *cobra.Command, args []string) error {
	plan, lines, err := s.plan(args[0])
	if err != nil {
		return err
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	undo, err := s.prepare()
	if err != nil {
		return err
	}
	defer undo()
	ctx := cmd.Context()
	s.keepsLogins = plan.StateID != ""
	if plan.Concurrency == nil || *plan.Concurrency > 1 { // A run then does not hold its share of the CPU while its browser starts.
		s.private.Warm = 1
	}
	c, done, err := s.clientOrPrivate(ctx, false)
	if err != nil {
		return err
	}
	defer done()
	s.endsWithCommand = s.url == ""
	started, leave, err := s.start(cmd, c, plan, lines, args[0])
	if err != nil {
		return err
	}
	defer leave()
	if plan.DryRun {
		return s.print(cmd, started, func(w io.Writer) { describeSweep(w, started) })
	}
	describeSweep(cmd.ErrOrStderr(), started)
	if s.detach {
		return s.print(cmd, started, func(w io.Writer) { fmt.Fprintln(w, started.ID) })
	}
	return s.follow(cmd, c, started.ID)
}

// start begins the sweep of a plan from a file. What it needs of this machine stays until leave is called.
func (s *sweepFlags) start(cmd *cobra.Command, c *client.Client, plan sweep.Plan, lines sweep.Lines, file string) (_ sweep.Sweep, leave func(), err error) {
	keyed := client.WithIdempotencyKey(cmd.Context(), s.key)
	removeRecording, err := s.site.upload(keyed, c, cmd.ErrOrStderr(), &plan.SiteOptions)
	if err != nil {
		return sweep.Sweep{}, nil, err
	}
	closeTunnel, err := s.openTunnel(keyed, c, &plan)
	if err != nil {
		removeRecording()
		return sweep.Sweep{}, nil, err
	}
	started, err := c.StartSweep(keyed, plan)
	leave = func() {
		closeTunnel()
		if mayGoOn := err == nil && !plan.DryRun && (s.detach || cmd.Context().Err() != nil); !mayGoOn {
			removeRecording()
		}
	}
	if err != nil {
		leave()
		return started, nil, refusalOfPlan(err, lines, file)
	}
	return started, leave, nil
}

// refusalOfPlan names the file and the line that a farm's error is about.
func refusalOfPlan(err error, lines sweep.Lines, file string) error {
	refusal := *farm.AsError(lines.Locate(err))
	if refusal.Message = auditreport.Plain(refusal.Message); strings.HasPrefix(refusal.Message, "line ") { // it may quote a sitemap
		refusal.Message = file + ": " + refusal.Message
	}
	return &refusal
}

func describeSweep(w io.Writer, s sweep.Sweep) {
	runs, about := auditreport.Plural(s.Runs, "run"), "about"
	if s.Variants > 0 {
		runs, about = "at most "+runs, "usually"
	}
	fmt.Fprintf(w, "%s: %s in %s on %s, %s %s. CPU engine %s, network engine %s.\n",
		cmp.Or(s.ID, "Dry run"), runs, auditreport.Plural(s.Cells, "cell"), auditreport.Plural(s.Pages, "page"),
		about, farm.Seconds(s.EstimateS), s.CPUEngine, s.NetworkEngine)
	for _, warning := range s.Warnings {
		fmt.Fprintln(w, auditreport.Plain(warning))
	}
	if s.Retention != "" {
		fmt.Fprintln(w, auditreport.Plain(s.Retention))
	}
}

// follow shows a sweep's progress until it has ended, and then its results.
func (o *sweepOutput) follow(cmd *cobra.Command, c *client.Client, id string) error {
	ctx, err := o.await(cmd, c, id)
	if err != nil {
		return err
	}
	r, err := o.write(ctx, cmd, c, id)
	if err != nil {
		return err
	}
	return verdictOf(r)
}

// await shows a sweep's progress until it has ended. It returns the context in which to read the results.
func (o *sweepOutput) await(cmd *cobra.Command, c *client.Client, id string) (context.Context, error) {
	const logEvery = 10 * time.Second
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	show, stop := showProgress(stderr)
	var shown time.Time
	var wasDown bool
	_, err := c.AwaitSweep(ctx, id, func(s sweep.Sweep) {
		if isDown := s.Progress.Message == client.NoAnswer; isDown != wasDown || isTerminal(stderr) || time.Since(shown) >= logEvery {
			show(sweepProgress(s))
			shown, wasDown = time.Now(), isDown
		}
	})
	stop()
	switch {
	case err != nil && ctx.Err() != nil && o.endsWithCommand: // What it has measured so far is shown.
		ctx = context.WithoutCancel(ctx)
		_, err = c.CancelSweep(ctx, id, sweep.CancelRequest{})
	case err != nil && ctx.Err() != nil:
		err = farm.Errorf(http.StatusServiceUnavailable, farm.CodeInterrupted, "this command was interrupted, and the sweep goes on").
			WithHint("slowlane sweep attach %s follows it again, and slowlane sweep cancel %[1]s stops it.", id)
	}
	return ctx, err
}

func sweepProgress(s sweep.Sweep) farm.Progress {
	p := s.Progress
	if s.FailedRuns > 0 {
		p.Message += fmt.Sprintf(", %d failed", s.FailedRuns)
	}
	if retried := s.RetriedContended + s.RetriedLost; retried > 0 {
		p.Message += fmt.Sprintf(", %d retried", retried)
	}
	return p
}

// onSweep makes a command that acts on one sweep of a farm.
func onSweep(cmd *cobra.Command, run func(o *sweepOutput, c *client.Client, id string) error) *sweepOutput {
	o := &sweepOutput{remote: newRemote(cmd)}
	cmd.Args, cmd.RunE = cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error {
		c, err := o.client()
		if err != nil {
			return err
		}
		o.url = c.URL()
		undo, err := o.prepare()
		if err != nil {
			return err
		}
		defer undo()
		return run(o, c, args[0])
	}
	return o
}

func sweepAttachCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "attach ID", Short: "Follow a sweep to its end, as if it had been started here", Example: "  slowlane sweep attach sweep_abc --out sweep/"}
	onSweep(cmd, func(o *sweepOutput, c *client.Client, id string) error { return o.follow(cmd, c, id) }).flags(cmd)
	return cmd
}

func sweepReportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "report ID", Short: "Print or save what a sweep has measured so far", Example: "  slowlane sweep report sweep_abc --format markdown"}
	onSweep(cmd, func(o *sweepOutput, c *client.Client, id string) error {
		_, err := o.write(cmd.Context(), cmd, c, id)
		return err
	}).flags(cmd)
	return cmd
}

func sweepCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID", Short: "Stop a sweep, and keep its runs so far", Example: "  slowlane sweep cancel sweep_abc"}
	purge := cmd.Flags().Bool("purge", false, "also forget the sweep, its runs and its audits")
	onSweep(cmd, func(o *sweepOutput, c *client.Client, id string) error {
		s, err := c.CancelSweep(cmd.Context(), id, sweep.CancelRequest{Purge: *purge})
		if err != nil {
			return err
		}
		return o.print(cmd, s, func(w io.Writer) {
			fmt.Fprintf(w, "%s is %s, after %d of %d runs.\n", s.ID, s.State, s.Progress.Done, s.Runs)
		})
	})
	return cmd
}

func sweepListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List sweeps, newest first", Args: cobra.NoArgs, Example: "  slowlane sweep list --limit 10"}
	r := newRemote(cmd)
	var page farm.PageRequest
	cmd.Flags().IntVar(&page.Limit, "limit", 0, "how many, from 1 to 500 (default 100)")
	cmd.Flags().StringVar(&page.Cursor, "cursor", "", "the cursor of the page before")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := r.client()
		if err != nil {
			return err
		}
		list, err := c.Sweeps(cmd.Context(), page)
		if err != nil {
			return err
		}
		return r.print(cmd, list, func(w io.Writer) {
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ID\tSTATE\tRUNS\tFAILED\tCREATED\tVERDICT\tNAME")
			for _, s := range list.Sweeps {
				fmt.Fprintf(table, "%s\t%s\t%d/%d\t%d\t%s\t%s\t%s\n",
					s.ID, s.State, s.Progress.Done, s.Runs, s.FailedRuns, s.CreatedAt.Local().Format(time.DateTime), cmp.Or(s.Verdict, "-"), auditreport.Plain(s.Name))
			}
			_ = table.Flush()
			if list.Cursor != "" {
				fmt.Fprintln(w, "There are more: add --cursor", list.Cursor)
			}
		})
	}
	return cmd
}
