package main

import (
	"github.com/spf13/cobra"
)

func tokenCommands() []*cobra.Command { return nil }
