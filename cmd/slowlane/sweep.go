package main

import (
	"context"

	"github.com/spf13/cobra"
)

func sweepCommands() []*cobra.Command { return nil }

// startSweeps has this worker take the runs of sweeps.
func (n *node) startSweeps(context.Context) error { return nil }
