package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/farm/artifact"
)

type artifactSettings struct{}

func (s *artifactSettings) flags(*pflag.FlagSet) {}

func (n *node) openArtifacts(context.Context) (artifact.Store, error) { return nil, nil }

// artifactCommands are top-level commands.
func artifactCommands() []*cobra.Command { return nil }

// observeCommands are subcommands of session.
func observeCommands() []*cobra.Command { return nil }
