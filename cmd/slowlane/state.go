package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/savedstate"
)

func stateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "state", Short: "Save, import and export login states on a running farm", Args: cobra.NoArgs,
		Example: "  slowlane state save ses_... --name shop\n  slowlane session open --state-id state_...",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var req farm.SaveStateRequest
	save := clientCommand(&cobra.Command{
		Use: "save SESSION_ID", Short: "Save a session's cookies and storage", Args: cobra.ExactArgs(1), Example: "  slowlane state save ses_... --name shop",
	}, func(ctx context.Context, c *client.Client, args []string) (farm.SavedState, error) {
		return c.SaveState(ctx, args[0], req)
	}, printState)
	load := clientCommand(&cobra.Command{
		Use: "import FILE", Short: "Import an export, or Playwright's storageState JSON", Args: cobra.ExactArgs(1), Example: "  slowlane state import state.json",
	}, func(ctx context.Context, c *client.Client, args []string) (farm.SavedState, error) {
		file, err := readFile(args[0], savedstate.MaxBytes)
		if err != nil {
			return farm.SavedState{}, farm.Invalid("%v", err).WithHint("Name an exported state that you can read.")
		}
		return c.ImportState(ctx, req, bytes.NewReader(file))
	}, printState)
	for _, making := range []*cobra.Command{save, load} {
		making.Flags().StringVar(&req.Name, "name", "", "a note of your own")
	}
	export := fetchCommand(&cobra.Command{
		Use: "export ID FILE", Short: "Write a state as Playwright's storageState JSON", Example: "  slowlane state export state_... state.json",
	}, func(ctx context.Context, c *client.Client, id string) (io.ReadCloser, fs.FileMode, error) {
		content, err := c.ExportState(ctx, id)
		return content, secretFile, err
	})
	remove := clientCommand(&cobra.Command{Use: "delete ID", Short: "Delete a state", Args: cobra.ExactArgs(1), Example: "  slowlane state delete state_..."},
		func(ctx context.Context, c *client.Client, args []string) (map[string]string, error) {
			return map[string]string{"deleted": args[0]}, c.DeleteState(ctx, args[0])
		}, func(w io.Writer, reply map[string]string) { fmt.Fprintln(w, "deleted", reply["deleted"]) })
	cmd.AddCommand(save, load, export, listStatesCommand(), remove)
	return cmd
}

func printState(w io.Writer, s farm.SavedState) {
	fmt.Fprintf(w, "%-11s %s\n%-11s %d\n%-11s %d\n", "state_id", s.ID, "cookies", s.Cookies, "origins", s.Origins)
	for _, warning := range s.Warnings {
		fmt.Fprintf(w, "%-11s %s\n", "warning", inert(warning))
	}
}

func listStatesCommand() *cobra.Command {
	return clientCommand(&cobra.Command{Use: "list", Short: "List states, newest first", Args: cobra.NoArgs, Example: "  slowlane state list"},
		func(ctx context.Context, c *client.Client, _ []string) (farm.SavedStateList, error) {
			var req farm.PageRequest
			all, err := allPages(&req.Cursor, func() ([]farm.SavedState, string, error) {
				page, err := c.States(ctx, req)
				return page.States, page.Cursor, err
			})
			return farm.SavedStateList{States: all}, err
		}, func(w io.Writer, list farm.SavedStateList) {
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ID\tCOOKIES\tORIGINS\tEXPIRES\tNAME")
			for _, s := range list.States {
				fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%q\n", s.ID, s.Cookies, s.Origins, s.ExpiresAt.Format(time.DateOnly), s.Name)
			}
			_ = table.Flush()
			for _, s := range list.States {
				for _, warning := range s.Warnings {
					fmt.Fprintf(w, "warning: %s: %s\n", s.ID, inert(warning))
				}
			}
		})
}
