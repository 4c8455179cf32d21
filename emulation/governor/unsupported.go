//go:build !linux

package governor

import (
	"fmt"
	"log/slog"
	"runtime"
)

// Available returns nil where the governor can run, and otherwise says why not.
func Available() error {
	return fmt.Errorf("the governor needs Linux, and this browser runs on %s", runtime.GOOS)
}

// loop is never started here, since Available fails.
type loop struct{}

func startLoop(int, float64, *slog.Logger) *loop { return nil }

func (*loop) setRate(float64) {}
func (*loop) rescan()         {}
func (*loop) stop()           {}
