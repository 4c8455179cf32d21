package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"slowlane/cmd/slowlane/node"
)

func doctorCommand() *cobra.Command {
	s := node.DefaultSettings()
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check Chrome, its sandbox, Redis, S3 and Docker, and say how to mend each", Args: cobra.NoArgs,
		Example: "  slowlane doctor\n  slowlane doctor --driver docker --redis redis://127.0.0.1:6379",
	}
	withVariables(cmd, s.DoctorFlags)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings, err := s.Examine(cmd.Context())
		if err != nil {
			return err
		}
		for _, f := range findings {
			if f.Status == "failed" {
				err = exitCode(exitFarmFailed)
			}
			if !*asJSON {
				fmt.Fprintf(cmd.OutOrStdout(), "%-7s %-11s %s\n", f.Status, f.Check, f.Detail)
				if f.Hint != "" {
					fmt.Fprintf(cmd.OutOrStdout(), "%20s%s\n", "", f.Hint)
				}
			}
		}
		if *asJSON {
			_ = printJSON(cmd.OutOrStdout(), map[string]any{"ok": err == nil, "checks": findings})
		}
		return err
	}
	return cmd
}
