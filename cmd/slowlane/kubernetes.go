package main

import (
	"errors"

	"github.com/spf13/pflag"

	"slowlane/pool"
)

type kubeSettings struct{}

func (s *kubeSettings) flags(*pflag.FlagSet) {}

func (s *settings) newKubeDriver(farmID string, agentArgs []string) (pool.Driver, error) {
	return nil, errors.ErrUnsupported
}
