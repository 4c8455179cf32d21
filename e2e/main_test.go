// Package e2e tests the built binary from outside, with real clients.
package e2e

import (
	"testing"

	"slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { farmtest.Main(m) }
