package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/client"
)

func tokenCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Make, list and revoke the tokens of a running farm, with the admin's --token", Args: cobra.NoArgs,
		Example: "  slowlane token create checkout-team --allow-emulation\n  slowlane token list",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var revocation farm.RevokeRequest
	revoke := clientCommand(&cobra.Command{
		Use: "revoke ID", Short: "Revoke a token by its id or its secret, and end its open connections", Args: cobra.ExactArgs(1),
		Example: "  slowlane token revoke tok_...",
	}, func(ctx context.Context, c *client.Client, args []string) (farm.RevokedToken, error) {
		return c.RevokeToken(ctx, strings.TrimSpace(args[0]), revocation)
	}, func(w io.Writer, t farm.RevokedToken) {
		fmt.Fprintf(w, "revoked %s of %s\n", t.ID, t.Owner)
		if t.Ended != nil {
			fmt.Fprintf(w, "ended sessions=%d audits=%d sweeps=%d others=%d\n", t.Ended.Sessions, t.Ended.Audits, t.Ended.Sweeps, t.Ended.Others)
		}
	})
	revoke.Flags().BoolVar(&revocation.EndWork, "end-work", false, "also end the sessions, audits and sweeps that the token began")
	whoami := clientCommand(&cobra.Command{
		Use: "whoami", Short: "Show the owner, grants and quotas of the token in use", Args: cobra.NoArgs, Example: "  slowlane token whoami",
	}, func(ctx context.Context, c *client.Client, _ []string) (farm.Whoami, error) {
		return c.Whoami(ctx)
	}, func(w io.Writer, who farm.Whoami) {
		printToken(w, farm.Token{ID: cmp.Or(who.TokenID, "-"), Owner: who.Owner, ExpiresAt: who.ExpiresAt, Grants: who.Grants, Quotas: who.Quotas})
	})
	cmd.AddCommand(createTokenCommand(), listTokensCommand(), revoke, whoami, activityCommand())
	return []*cobra.Command{cmd}
}

// countFlag adds an optional flag that takes a whole number.
func countFlag(f *pflag.FlagSet, field **int, name, want string) {
	f.Var(optional[int]{field, "int", func(text string) (int, error) {
		value, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			return 0, fmt.Errorf("it takes a whole number: %s", want)
		}
		return value, nil
	}}, name, want)
}

// secondsOf reads a duration that may also be given in days, or as never, which is 0.
func secondsOf(text string) (float64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "never" {
		return 0, nil
	}
	factor := 1.0
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, factor = days+"h", 24
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("write it as 90s, 30m, 12h, 30d or never")
	}
	return d.Seconds() * factor, nil
}

func createTokenCommand() *cobra.Command {
	var req farm.TokenRequest
	cmd := &cobra.Command{
		Use: "create [OWNER]", Short: "Make a token; its secret is shown this once. A quota of 0 leaves only the farm's limit", Args: cobra.MaximumNArgs(1),
		Example: "  slowlane token create checkout-team --allow-emulation --sessions 8 --expires-in 30d",
	}
	f := cmd.Flags()
	f.StringVar(&req.Owner, "owner", "", "the person or team, if not given as the argument")
	f.StringVar(&req.Name, "name", "", "a note of your own")
	f.Var(optional[float64]{&req.ExpiresInS, "duration", secondsOf}, "expires-in", "how long it works, such as 12h, 30d or never (default 90d)")
	f.BoolVar(&req.AllowEmulation, "allow-emulation", false, "let it throttle the CPU and the network")
	f.BoolVar(&req.NoCDP, "no-cdp", false, "withhold raw CDP")
	f.BoolVar(&req.NoEval, "no-eval", false, "withhold scripts, and with them raw CDP")
	countFlag(f, &req.Sessions, "sessions", "the owner's browsers at once (default 4)")
	countFlag(f, &req.Queued, "queued", "the owner's waiting sessions, and unfinished audits (default 100, or half of --queue-limit if that is less)")
	f.Var(optional[float64]{&req.MaxTTLS, "duration", secondsOf}, "max-ttl", "the longest life of a session, extensions included (default the farm's)")
	countFlag(f, &req.SweepRuns, "sweep-runs", "runs in one sweep (default the farm's limit)")
	number(f, &req.RequestsPerS, "requests-per-s", "calls a second (default 100)")
	countFlag(f, &req.StorageMB, "storage-mb", "the owner's artifacts, in MiB (default 1024)")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (farm.NewToken, error) {
		if (len(args) > 0) == (req.Owner != "") {
			return farm.NewToken{}, farm.Invalid("a token needs one owner").WithHint("Name it as the argument or with --owner.")
		}
		if len(args) > 0 {
			req.Owner = args[0]
		}
		return c.CreateToken(ctx, req)
	}, func(w io.Writer, t farm.NewToken) {
		fmt.Fprintf(w, "%-8s %s\n", "token", t.Secret)
		printToken(w, t.Token)
		if t.Warning != "" {
			fmt.Fprintf(w, "%-8s %s\n", "warning", t.Warning)
		}
		fmt.Fprintln(w, "The token cannot be shown again.")
	})
}

func printToken(w io.Writer, t farm.Token) {
	for _, row := range [][2]string{{"id", t.ID}, {"owner", t.Owner}, {"expires", expiryText(t)}, {"grants", grantsText(t.Grants)}, {"quotas", quotasText(t.Quotas)}} {
		fmt.Fprintf(w, "%-8s %s\n", row[0], row[1])
	}
}

func expiryText(t farm.Token) string {
	if t.ExpiresAt.IsZero() {
		return "never"
	}
	return t.ExpiresAt.Format(time.RFC3339)
}

func grantsText(g farm.Grants) string {
	var names []string
	for i, granted := range []bool{g.Emulation, g.CDP, g.Eval} {
		if granted {
			names = append(names, []string{"emulation", "cdp", "eval"}[i])
		}
	}
	return cmp.Or(strings.Join(names, ","), "none")
}

func quotasText(q farm.Quotas) string {
	var parts []string
	add := func(name string, value float64) {
		if value != 0 {
			parts = append(parts, name+"="+strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	add("sessions", float64(q.Sessions))
	add("queued", float64(q.Queued))
	add("max_ttl_s", q.MaxTTLS)
	add("sweep_runs", float64(q.SweepRuns))
	add("requests_per_s", q.RequestsPerS)
	add("storage_mb", float64(q.StorageMB))
	return cmp.Or(strings.Join(parts, " "), "none")
}

func listTokensCommand() *cobra.Command {
	var req farm.ListTokensRequest
	cmd := &cobra.Command{Use: "list", Short: "List tokens, newest first", Args: cobra.NoArgs, Example: "  slowlane token list --owner checkout-team"}
	cmd.Flags().StringVar(&req.Owner, "owner", "", "only this owner's")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, _ []string) (farm.TokenList, error) {
		all, err := allPages(&req.Cursor, func() ([]farm.Token, string, error) {
			page, err := c.Tokens(ctx, req)
			return page.Tokens, page.Cursor, err
		})
		return farm.TokenList{Tokens: all}, err
	}, func(w io.Writer, list farm.TokenList) {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tOWNER\tSTATE\tEXPIRES\tGRANTS\tQUOTAS\tNAME")
		for _, t := range list.Tokens {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%q\n", t.ID, t.Owner, t.State, expiryText(t), grantsText(t.Grants), quotasText(t.Quotas), t.Name)
		}
		_ = table.Flush()
	})
}

func activityCommand() *cobra.Command {
	var req farm.ActivityRequest
	cmd := &cobra.Command{Use: "log", Short: "Show who did what, newest first", Args: cobra.NoArgs, Example: "  slowlane token log --owner checkout-team"}
	cmd.Flags().StringVar(&req.Owner, "owner", "", "only what this owner did")
	cmd.Flags().IntVar(&req.Limit, "limit", 100, "how many entries, at most 500")
	cmd.Flags().StringVar(&req.Cursor, "cursor", "", "go on from an earlier page")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, _ []string) (farm.ActivityList, error) {
		return c.Activity(ctx, req)
	}, func(w io.Writer, list farm.ActivityList) {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "TIME\tOWNER\tTOKEN\tVIA\tFROM\tACTION\tTARGET\tOUTCOME")
		for _, a := range list.Activity {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", a.Time.Format(time.RFC3339), a.Owner, cmp.Or(a.TokenID, "-"), a.Via, a.From,
				a.Action, cmp.Or(a.Target, "-"), cmp.Or(inert(a.Error), "ok"))
		}
		_ = table.Flush()
		if list.Cursor != "" {
			fmt.Fprintln(w, "For older entries, add --cursor", list.Cursor)
		}
	})
}
