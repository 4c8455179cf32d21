package main

import "github.com/spf13/cobra"

// verifyCommands are subcommands of session.
func verifyCommands() []*cobra.Command { return nil }
