package main

import (
	"github.com/spf13/cobra"
)

func compareCommands() []*cobra.Command { return nil }
