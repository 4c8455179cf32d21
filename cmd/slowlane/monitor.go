package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/monitor"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/report/monitorreport"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/wait"
)

func monitorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "monitor", Short: "Run a plan on a schedule, and alert when a page gets slower", Args: cobra.NoArgs,
		Example: "  slowlane monitor create plan.yaml --schedule '0 3 * * *' --webhook-url \"$SLACK_WEBHOOK\"\n  slowlane monitor list",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	onMonitor := func(use, short string, act func(context.Context, *client.Client, string) (monitor.Monitor, error)) *cobra.Command {
		return clientCommand(&cobra.Command{Use: use + " ID", Short: short, Args: cobra.ExactArgs(1), Example: "  slowlane monitor " + use + " mon_abc"},
			func(ctx context.Context, c *client.Client, args []string) (monitor.Monitor, error) {
				return act(ctx, c, args[0])
			}, printMonitor)
	}
	pause := func(paused bool) func(context.Context, *client.Client, string) (monitor.Monitor, error) {
		return func(ctx context.Context, c *client.Client, id string) (monitor.Monitor, error) {
			return c.ChangeMonitor(ctx, id, monitor.Request{Settings: monitor.Settings{Paused: &paused}})
		}
	}
	cmd.AddCommand(createMonitorCommand(), changeMonitorCommand(), listMonitorsCommand(), runMonitorCommand(), monitorHistoryCommand(),
		onMonitor("get", "Show a monitor", func(ctx context.Context, c *client.Client, id string) (monitor.Monitor, error) {
			return c.Monitor(ctx, id)
		}),
		onMonitor("pause", "Leave out its slots until it is resumed", pause(true)),
		onMonitor("accept", "Take the pages that have got slower as they now are", func(ctx context.Context, c *client.Client, id string) (monitor.Monitor, error) {
			return c.ChangeMonitor(ctx, id, monitor.Request{Settings: monitor.Settings{Accept: true}})
		}),
		onMonitor("resume", "Let it run again, from now on with the token in use", pause(false)),
		clientCommand(&cobra.Command{Use: "delete ID", Short: "Delete a monitor and its history", Args: cobra.ExactArgs(1), Example: "  slowlane monitor delete mon_abc"},
			func(ctx context.Context, c *client.Client, args []string) (map[string]string, error) {
				return map[string]string{"deleted": args[0]}, c.DeleteMonitor(ctx, args[0])
			}, func(w io.Writer, reply map[string]string) { fmt.Fprintln(w, "deleted", reply["deleted"]) }))
	return cmd
}

// monitorFlags are what create and change are told.
type monitorFlags struct {
	monitor.Settings
	site   *siteFlags
	expect *farm.Expect
}

func newMonitorFlags(cmd *cobra.Command) *monitorFlags {
	m := &monitorFlags{site: newSiteFlags(cmd), expect: expectFlags(cmd.Flags())}
	text := func(field **string, name, help string) {
		cmd.Flags().Var(optional[string]{field, "string", func(text string) (string, error) { return text, nil }}, name, help)
	}
	text(&m.Schedule, "schedule", "when it runs: a cron line such as '0 3 * * *', or @hourly, @daily or '@every 6h'")
	text(&m.TimeZone, "time-zone", "the schedule's, such as Europe/Berlin (default UTC)")
	text(&m.WebhookURL, "webhook-url", "where alerts are posted, such as a Slack incoming webhook; '' removes it")
	text(&m.Name, "name", "what lists and alerts call it (default the plan's name)")
	return m
}

// send gives the farm the settings, and the plan in a file if one is named.
func (m *monitorFlags) send(cmd *cobra.Command, file string, call func(monitor.Request) (monitor.Monitor, error)) (monitor.Monitor, error) {
	if m.site.replay != "" {
		return monitor.Monitor{}, farm.Invalid("a monitor cannot --replay a file").WithHint("It watches the site itself.")
	}
	if file == "" {
		var unused sweep.Plan
		if err := m.site.addTo(&unused.Headers, &unused.SiteOptions); err != nil || !unused.Site().IsEmpty() || expectOver(m.expect, nil) != nil {
			return monitor.Monitor{}, cmp.Or[error](err, farm.Invalid("the flags for reaching and checking a site add to a plan").WithHint("Give --plan FILE too."))
		}
		if m.Settings == (monitor.Settings{}) {
			return monitor.Monitor{}, farm.Invalid("nothing is to be changed").WithHint("Give --plan, --schedule, --time-zone, --webhook-url or --name.")
		}
		return call(monitor.Request{Settings: m.Settings})
	}
	plan, lines, err := sweep.LoadPlan(file)
	if err = cmp.Or(err, m.site.addTo(&plan.Headers, &plan.SiteOptions)); err != nil {
		return monitor.Monitor{}, err
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	plan.Expect = expectOver(m.expect, plan.Expect)
	made, err := call(monitor.Request{Plan: &plan, Settings: m.Settings})
	if err != nil {
		return made, refusalOfPlan(err, lines, file)
	}
	return made, nil
}

func createMonitorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create FILE", Short: "Make a monitor of a sweep's plan", Args: cobra.ExactArgs(1),
		Example: "  slowlane monitor create plan.yaml --schedule '0 3 * * *' --time-zone Europe/Berlin",
	}
	flags := newMonitorFlags(cmd)
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (monitor.Monitor, error) {
		if flags.WebhookURL != nil && *flags.WebhookURL == "" {
			return monitor.Monitor{}, farm.Invalid("--webhook-url is empty, so no alert would be sent").WithHint("Set the variable that holds it, or leave the flag out.")
		}
		return flags.send(cmd, args[0], func(req monitor.Request) (monitor.Monitor, error) { return c.CreateMonitor(ctx, req) })
	}, printMonitor)
}

func changeMonitorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "change ID", Short: "Change what the flags name, and keep its history", Args: cobra.ExactArgs(1),
		Example: "  slowlane monitor change mon_abc --schedule @hourly --plan plan.yaml",
	}
	flags, file := newMonitorFlags(cmd), cmd.Flags().String("plan", "", "a file whose plan takes the place of the monitor's")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (monitor.Monitor, error) {
		return flags.send(cmd, *file, func(req monitor.Request) (monitor.Monitor, error) { return c.ChangeMonitor(ctx, args[0], req) })
	}, printMonitor)
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime + " MST")
}

func printMonitor(w io.Writer, m monitor.Monitor) {
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "%-9s %s\n", name, auditreport.Plain(value))
		}
	}
	row("id", m.ID)
	row("name", m.Name)
	row("state", m.State)
	if m.Reason != nil {
		row("reason", m.Reason.Message+". "+m.Reason.Hint)
	}
	row("health", m.Health)
	for _, s := range m.Slower {
		row("slower", monitorreport.Setback(s))
	}
	row("plan", auditreport.Plural(m.Cells, "cell")+" on "+auditreport.Plural(m.Pages, "page"))
	row("schedule", m.Schedule+" in "+m.TimeZone)
	row("next run", localTime(m.NextRunAt))
	if m.LastRun != nil {
		row("last run", localTime(m.LastRun.At)+" "+m.LastRun.SweepID)
	}
	for _, run := range m.Running {
		row("running", run.LatestSweep())
	}
	if m.Webhook != nil {
		row("webhook", m.Webhook.Host)
	}
	row("signed by", m.WebhookSecret)
	for _, warning := range m.Warnings {
		row("warning", warning)
	}
}

func listMonitorsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List monitors, newest first", Args: cobra.NoArgs, Example: "  slowlane monitor list"}
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, _ []string) (monitor.MonitorList, error) {
		var req farm.PageRequest
		all, err := allPages(&req.Cursor, func() ([]monitor.Monitor, string, error) {
			page, err := c.Monitors(ctx, req)
			return page.Monitors, page.Cursor, err
		})
		return monitor.MonitorList{Monitors: all}, err
	}, func(w io.Writer, list monitor.MonitorList) {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tSTATE\tHEALTH\tWARNINGS\tSCHEDULE\tNEXT RUN\tNAME")
		for _, m := range list.Monitors {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%s\t%s\n", m.ID, m.State, cmp.Or(m.Health, "-"), len(m.Warnings), m.Schedule, localTime(m.NextRunAt), auditreport.Plain(m.Name))
		}
		_ = table.Flush()
	})
}

func runMonitorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run ID", Short: "Run a monitor now, and print its sweep's id", Args: cobra.ExactArgs(1),
		Example: "  slowlane monitor run mon_abc --label v2.4.1 --wait",
	}
	r := newRemote(cmd)
	var req monitor.RunRequest
	cmd.Flags().StringVar(&req.Label, "label", "", "what was deployed, such as a version")
	waits := cmd.Flags().Bool("wait", false, "wait until the run has been judged, and exit with 1 if a page is slower, fails, is cut off or is over budget, or with 3 if it was not measured")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := r.client()
		if err != nil {
			return err
		}
		run, err := c.RunMonitor(cmd.Context(), args[0], req)
		if err != nil {
			return err
		} else if !*waits {
			return r.print(cmd, run, func(w io.Writer) { fmt.Fprintln(w, run.SweepID) })
		}
		h, err := awaitRun(cmd, c, args[0], run)
		if err != nil {
			return err
		}
		m, err := c.Monitor(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		for _, s := range m.Slower {
			if s.FoundAt.Before(run.At) {
				fmt.Fprintf(cmd.ErrOrStderr(), "Still slower: %s. If that is meant: slowlane monitor accept %s\n", monitorreport.Setback(s), m.ID)
			}
		}
		return cmp.Or(r.print(cmd, h, func(w io.Writer) { printHistory(w, h, []string{farm.MetricLCP, farm.MetricTBT, farm.MetricCLS}) }), verdictOfRun(h, m))
	}
	return cmd
}

// awaitRun follows a run's sweeps until it has been judged, and returns its part of the history.
func awaitRun(cmd *cobra.Command, c *client.Client, id string, run monitor.Run) (monitor.History, error) {
	ctx := cmd.Context()
	for going := run; ; {
		if _, err := new(sweepOutput).await(cmd, c, going.LatestSweep()); err != nil {
			return monitor.History{}, err
		}
		m, err := c.Monitor(ctx, id)
		if err != nil {
			return monitor.History{}, err
		}
		i := slices.IndexFunc(m.Running, func(r monitor.Run) bool { return r.Number == run.Number })
		if i < 0 {
			return c.MonitorHistory(ctx, id, monitor.HistoryQuery{Limit: 1, Cursor: fmt.Sprint(run.At.UnixMilli() + 1)})
		}
		if m.Running[i].RecheckID != going.RecheckID {
			fmt.Fprintln(cmd.ErrOrStderr(), "Something seems to have changed, and is measured again.")
		}
		going = m.Running[i]
		wait.Sleep(ctx, time.Second/2)
	}
}

// verdictOfRun is a gate's: a trouble that an earlier run has told of still fails it.
func verdictOfRun(h monitor.History, m monitor.Monitor) error {
	has := func(statuses ...string) bool {
		return slices.ContainsFunc(h.Points[0].Cells, func(c monitor.Reading) bool { return slices.Contains(statuses, c.Status) })
	}
	isCutOff := func(c monitor.Reading) bool { return c.Mark == results.MarkPartial }
	switch {
	case len(h.Points) == 0 || h.Points[0].Cancelled:
		return exitCode(exitFarmFailed)
	case h.Points[0].Failure != "" || len(m.Slower) > 0 || has(monitor.Failed, monitor.OverBudget),
		slices.ContainsFunc(h.Points[0].Cells, isCutOff) || slices.ContainsFunc(h.Changes, func(c monitor.Change) bool { return c.IsBad() }):
		return exitCode(exitCheckFailed)
	case has(monitor.Unmeasured):
		return exitCode(exitFarmFailed)
	}
	return nil
}

func monitorHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history ID", Short: "Show a monitor's newest points and changes, or export them all", Args: cobra.ExactArgs(1),
		Example: "  slowlane monitor history mon_abc --metrics lcp,tbt\n  slowlane monitor history mon_abc --csv > history.csv",
	}
	r, f := newRemote(cmd), cmd.Flags()
	var query monitor.HistoryQuery
	f.IntVar(&query.Days, "days", 0, "only the last so many days")
	f.StringSliceVar(&query.Metrics, "metrics", nil, "only these metrics (default lcp, tbt and cls in the table, and else all)")
	f.StringVar(&query.URL, "url", "", "only the pages whose address contains this")
	f.IntVar(&query.Limit, "limit", 30, "how many points, at most 1000")
	f.StringVar(&query.Cursor, "cursor", "", "go on with older points")
	asCSV := f.Bool("csv", false, "print every point as CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := r.client()
		if err != nil {
			return err
		}
		if *asCSV {
			rows, err := c.ExportMonitorHistory(cmd.Context(), args[0], query)
			if err != nil {
				return err
			}
			defer rows.Close()
			_, err = io.Copy(cmd.OutOrStdout(), rows)
			return err
		}
		h, err := c.MonitorHistory(cmd.Context(), args[0], query)
		if err != nil {
			return err
		}
		shown := slices.DeleteFunc(slices.Clone(h.Metrics), func(id string) bool {
			isLeftOut := !slices.ContainsFunc(h.Points, func(p monitor.Point) bool {
				return slices.ContainsFunc(p.Cells, func(c monitor.Reading) bool { _, has := c.Medians[id]; return has })
			})
			return isLeftOut || len(query.Metrics) == 0 && id != farm.MetricLCP && id != farm.MetricTBT && id != farm.MetricCLS
		})
		return r.print(cmd, h, func(w io.Writer) {
			printHistory(w, h, shown)
			if h.Cursor != "" {
				fmt.Fprintln(w, "For older points, add --cursor", h.Cursor)
			}
		})
	}
	return cmd
}

func printHistory(w io.Writer, h monitor.History, metrics []string) {
	if len(h.Points) == 0 {
		fmt.Fprintln(w, "It has no points yet.")
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "RUN\tTIME\tLABEL\tPAGE")
	for _, id := range metrics {
		fmt.Fprint(table, "\t", sweepreport.Label(id))
	}
	fmt.Fprintln(table, "\tSTATUS")
	for _, p := range h.Points {
		start := fmt.Sprintf("%d\t%s\t%s\t", p.Number, localTime(p.At), cmp.Or(auditreport.Plain(p.Label), "-"))
		if p.Failure != "" || p.Cancelled {
			fmt.Fprintln(table, start+"-"+strings.Repeat("\t-", len(metrics))+"\t"+cmp.Or(auditreport.Plain(p.Failure), "cancelled, so not judged"))
		}
		for _, c := range p.Cells {
			fmt.Fprint(table, start, auditreport.Plain(c.String()))
			for _, id := range metrics {
				value := "-"
				if v, measured := c.Medians[id]; measured {
					value = sweepreport.Value(id, v)
				}
				fmt.Fprint(table, "\t", value)
			}
			fmt.Fprintln(table, "\t"+statusOf(c))
		}
	}
	_ = table.Flush()
	for _, c := range h.Changes {
		fmt.Fprintf(w, "\n%s\n", auditreport.Plain(c.Message))
	}
}

func statusOf(c monitor.Reading) string {
	if c.Reason == "" {
		return c.Status
	}
	return cmp.Or(c.Mark, c.Status) + ": " + auditreport.Plain(strings.TrimPrefix(c.Reason, c.Mark+": "))
}
