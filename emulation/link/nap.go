package link

import (
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late a Go timer fires on an idle Linux machine, where the
// runtime sleeps in whole milliseconds. Twice that is 8% of a cable modem's RTT.
const timerSlack = 1200 * time.Microsecond

// nap sleeps more exactly than a timer, at the price of holding a thread. A
// signal may end it early.
func nap(d time.Duration) {
	timeout := unix.NsecToTimeval(d.Nanoseconds())
	_, _ = unix.Select(0, nil, nil, nil, &timeout)
}
