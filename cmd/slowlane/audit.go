package main

import (
	"github.com/spf13/cobra"

	"slowlane/farm"
)

func auditCommands() []*cobra.Command { return nil }

func jobKinds(*farm.Service) map[string]farm.JobFunc { return nil }
