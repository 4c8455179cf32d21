package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
)

// verifyCommands are subcommands of session.
func verifyCommands() []*cobra.Command {
	var result farm.Verification
	cmd := clientCommand(&cobra.Command{
		Use: "verify ID", Short: "Measure what a session really gets; exit 1 if it deviates", Args: cobra.ExactArgs(1),
		Example: "  slowlane session verify ses_...",
	}, func(ctx context.Context, c *client.Client, args []string) (_ farm.Verification, err error) {
		result, err = c.Verify(ctx, args[0])
		return result, err
	}, printVerification)
	cmd.PostRunE = func(*cobra.Command, []string) error {
		if result.Status != farm.Verified {
			return exitCode(exitCheckFailed)
		}
		return nil
	}
	return []*cobra.Command{cmd}
}

func printVerification(w io.Writer, v farm.Verification) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHECK\tENGINE\tASKED\tDELIVERED\tRESULT")
	row := func(name, engine, unit string, c farm.Check) {
		amount := func(n *float64, otherwise string) string {
			if n == nil {
				return otherwise
			}
			return strconv.FormatFloat(*n, 'f', -1, 64) + unit
		}
		result := "ok"
		if !c.OK {
			result = farm.Deviates
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", name, engine, amount(c.Asked, "unlimited"), amount(c.Delivered, "-"), result)
	}
	row("slowdown", v.CPU.Engine, "x", v.CPU.Slowdown)
	row("download", v.Network.Engine, " kbit/s", v.Network.DownloadKbps)
	row("upload", v.Network.Engine, " kbit/s", v.Network.UploadKbps)
	row("latency", v.Network.Engine, " ms", v.Network.LatencyMS)
	_ = table.Flush()
	if v.Network.Offline {
		fmt.Fprintln(w, "offline: no request reached the server")
	}
	fmt.Fprintf(w, "fidelity: %s (%s)\n", v.Fidelity.Status, cmp.Or(v.Fidelity.Reason, "the pages had the CPU they needed"))
	if v.Warning != "" {
		fmt.Fprintln(w, "warning:", v.Warning)
	}
}
