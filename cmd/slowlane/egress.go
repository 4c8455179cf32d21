package main

import (
	"context"

	"github.com/spf13/pflag"

	"slowlane/emulation/egress"
	"slowlane/farm"
)

type egressSettings struct{}

func (s *egressSettings) flags(*pflag.FlagSet) {}

func (n *node) egressPolicy(context.Context) (farm.Egress, error) {
	return farm.Egress{Policy: egress.Policy{Open: n.driver == "local"}}, nil
}
