package trace

import "golang.org/x/sys/unix"

// chromeClock is the clock of Chrome's time stamps.
const chromeClock = unix.CLOCK_MONOTONIC
