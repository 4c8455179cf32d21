package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/report/auditreport"
)

func sessionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "session", Short: "Open, change and close sessions on a running farm", Args: cobra.NoArgs,
		Example: "  slowlane session open http://localhost:3000 --network 'Slow 4G'\n  slowlane session screenshot ses_... --out page.png",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(openCommand(), listCommand(), showCommand(), emulateCommand(), rulesCommand(), extendCommand(), closeCommand())
	cmd.AddCommand(verifyCommands()...)
	cmd.AddCommand(observeCommands()...)
	return cmd
}

// clientCommand makes cmd run one call on the farm and print its result.
func clientCommand[T any](cmd *cobra.Command, call func(ctx context.Context, c *client.Client, args []string) (T, error), forPeople func(io.Writer, T)) *cobra.Command {
	r := newRemote(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := r.client()
		if err != nil {
			return err
		}
		result, err := call(cmd.Context(), c, args)
		if err != nil {
			return err
		}
		return r.print(cmd, result, func(w io.Writer) { forPeople(w, result) })
	}
	return cmd
}

func openCommand() *cobra.Command {
	var req farm.OpenRequest
	cmd := &cobra.Command{
		Use: "open [URL]", Short: "Lease a fresh Chrome", Args: cobra.MaximumNArgs(1),
		Example: "  slowlane session open http://localhost:3000 --device mobile --cpu-rate 4 --network 'Slow 4G'",
	}
	f := cmd.Flags()
	conditionFlags(f, &req.Conditions)
	f.StringVar(&req.URL, "url", "", "the page to load, if not given as the argument")
	number(f, &req.TTLS, "ttl-s", "seconds until the session ends (default 900)")
	number(f, &req.IdleS, "idle-s", "seconds without a call until it ends, 0 for never (default 300)")
	number(f, &req.WaitS, "wait-s", "seconds to wait for a browser (default 25)")
	f.StringToStringVar(&req.Labels, "label", nil, "a note of your own, as NAME=VALUE")
	f.StringVar(&req.StateID, "state-id", "", "a saved login state to start with")
	f.BoolVar(&req.Video, "video", false, "keep a video of each tab, as an artifact, when the tab or the session ends")
	f.BoolVar(&req.ReserveCPU, "reserve-cpu", false, "start only when the session's CPU share is free, and keep it free")
	site := newSiteFlags(cmd)
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (farm.Session, error) {
		if len(args) > 0 {
			req.URL = args[0]
		}
		if err := site.addTo(&req.Headers, &req.SiteOptions); err != nil {
			return farm.Session{}, err
		}
		remove, err := site.upload(ctx, c, cmd.ErrOrStderr(), &req.SiteOptions)
		if err != nil {
			return farm.Session{}, err
		}
		s, err := c.Open(ctx, req)
		if err != nil { // Else it stays until it expires, for the session's audits.
			remove()
		}
		return s, err
	}, printSession)
}

func listCommand() *cobra.Command {
	var req farm.ListRequest
	cmd := &cobra.Command{Use: "list", Short: "List sessions, newest first", Args: cobra.NoArgs, Example: "  slowlane session list --state all"}
	cmd.Flags().StringVar(&req.State, "state", "", "queued, starting, ready, ended or all; by default those that have not ended")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, _ []string) (farm.SessionList, error) {
		all, err := allPages(&req.Cursor, func() ([]farm.Session, string, error) {
			page, err := c.Sessions(ctx, req)
			return page.Sessions, page.Cursor, err
		})
		return farm.SessionList{Sessions: all}, err
	}, func(w io.Writer, list farm.SessionList) {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tSTATE\tCONDITIONS")
		for _, s := range list.Sessions {
			fmt.Fprintf(table, "%s\t%s\t%s\n", s.ID, describeState(s), s.Emulation)
		}
		_ = table.Flush()
	})
}

func showCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "show ID", Short: "Show a session", Args: cobra.ExactArgs(1), Example: "  slowlane session show ses_... --json"},
		func(ctx context.Context, c *client.Client, args []string) (farm.Session, error) {
			return c.Session(ctx, args[0])
		}, printSession)
}

func closeCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "close ID", Short: "End a session", Args: cobra.ExactArgs(1), Example: "  slowlane session close ses_..."},
		func(ctx context.Context, c *client.Client, args []string) (farm.Session, error) {
			return c.Release(ctx, args[0])
		}, printSession)
}

func extendCommand() *cobra.Command {
	var req farm.ExtendRequest
	cmd := &cobra.Command{Use: "extend ID", Short: "Add to a session's life", Args: cobra.ExactArgs(1), Example: "  slowlane session extend ses_... --ttl-s 600"}
	number(cmd.Flags(), &req.TTLS, "ttl-s", "seconds to add (default 900)")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (farm.Session, error) {
		return c.Extend(ctx, args[0], req)
	}, printSession)
}

func emulateCommand() *cobra.Command {
	var change emulation.Change
	cmd := &cobra.Command{
		Use: "emulate ID", Short: "Change a session's conditions; those not given stay", Args: cobra.ExactArgs(1),
		Example: "  slowlane session emulate ses_... --network 'Slow 3G'\n  slowlane session emulate ses_... --reset",
	}
	conditionFlags(cmd.Flags(), &change.Conditions)
	cmd.Flags().Var(optional[int]{&change.TabID, "int", strconv.Atoi}, "tab-id", "change this tab only")
	cmd.Flags().BoolVar(&change.Reset, "reset", false, "clear every condition")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (emulation.Report, error) {
		return c.Emulate(ctx, args[0], change)
	}, func(w io.Writer, r emulation.Report) {
		fmt.Fprintln(w, r)
		if r.Warning != "" {
			fmt.Fprintln(w, "warning:", r.Warning)
		}
	})
}

func rulesCommand() *cobra.Command {
	var given []string
	cmd := &cobra.Command{
		Use: "rules ID", Short: "Show what a session's rules have done, or replace them", Args: cobra.ExactArgs(1),
		Example: "  slowlane session rules ses_...\n  slowlane session rules ses_... --rules rules.yaml\n  slowlane session rules ses_... --rules '[]'",
	}
	rulesFlag(cmd.Flags(), &given)
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (farm.RulesReply, error) {
		if len(given) == 0 {
			return c.Rules(ctx, args[0])
		}
		rules, err := parseRules(given)
		if err != nil {
			return farm.RulesReply{}, err
		}
		return c.SetRules(ctx, args[0], rules...)
	}, func(w io.Writer, reply farm.RulesReply) {
		fmt.Fprintln(w, auditreport.Plural(len(reply.Rules), "rule"))
		for _, hits := range reply.Rules {
			fmt.Fprintln(w, auditreport.Plain(auditreport.Hits(hits)))
		}
		if reply.Replay != nil {
			fmt.Fprintln(w, auditreport.Plain(reply.Replay.String()))
		}
	})
}

func describeState(s farm.Session) string {
	switch s.State {
	case farm.StateQueued:
		return fmt.Sprintf("queued at %d, waiting for %s", s.QueuePosition, s.WaitingFor)
	case farm.StateReady:
		return "ready, " + time.Until(s.ExpiresAt).Round(time.Second).String() + " left"
	case farm.StateEnded:
		return "ended: " + s.EndReason
	}
	return s.State
}

func printSession(w io.Writer, s farm.Session) {
	for _, row := range [][2]string{
		{"id", s.ID}, {"state", describeState(s)}, {"conditions", s.Emulation.String()}, {"browser", s.Browser},
		{"cdp_url", s.CDPURL}, {"warning", s.Warning}, {"warning", s.Emulation.Warning}, {"failure", cmp.Or(s.Failure, &farm.Error{}).Message},
	} {
		if row[1] != "" {
			fmt.Fprintf(w, "%-11s %s\n", row[0], row[1])
		}
	}
}
