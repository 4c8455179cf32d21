package link

import (
	"math/rand/v2"
	"time"
)

// Shape describes the link. The zero Shape leaves traffic as it is.
type Shape struct {
	// Down and Up are in bytes per second, shared by all connections. Zero or
	// less is unlimited.
	Down, Up float64
	// RTT is added to the real round trip: half of it each way on every byte,
	// and all of it on looking up a host and on connecting.
	RTT time.Duration
	// Jitter is the most by which a round trip differs from RTT, either way.
	Jitter time.Duration
	// Seed fixes the series of delays that Jitter gives each connection.
	Seed int64
	// Floor is the least time from a request to its answer, for the requests that Proxy.Cover does not name.
	Floor time.Duration
	// Offline cuts open connections and refuses new ones.
	Offline bool
}

const (
	// mss is the payload of one TCP segment on Ethernet.
	mss = 1460
	// minRate keeps the time that one byte takes within a time.Duration.
	minRate = 1e-3

	// A flow stops reading when it holds this much, so the sender feels the link.
	minFlowBytes = 32 << 10
	maxFlowBytes = 8 << 20
	maxSegments  = 8192
	// Above maxWireBytes in one direction, each flow holds one read at most.
	maxWireBytes = 32 << 20
	// readAhead is how long the wire stays busy if a reader is not scheduled.
	readAhead = 100 * time.Millisecond
)

// lane is one direction of a Shape.
type lane struct {
	rate        float64 // bytes per second; 0 is unlimited
	rtt, jitter time.Duration
	seed        int64
}

func (s Shape) lane(rate float64) lane {
	l := lane{rtt: max(s.RTT, 0), jitter: max(s.Jitter, 0), seed: s.Seed}
	if rate > 0 {
		l.rate = max(rate, minRate)
	}
	return l
}

func (l lane) shaped() bool { return l.rate > 0 || l.rtt > 0 || l.jitter > 0 }

// airtime is how long n bytes occupy the wire.
func (l lane) airtime(n int) time.Duration {
	if l.rate == 0 {
		return 0
	}
	return time.Duration(float64(n) * float64(time.Second) / l.rate)
}

// bytesIn is how much the wire carries in d, up to maxFlowBytes.
func (l lane) bytesIn(d time.Duration) int {
	if l.rate == 0 {
		return maxFlowBytes
	}
	return int(min(l.rate*d.Seconds(), maxFlowBytes))
}

// quantum is the most that a flow sends in one turn: one TCP segment, but more
// on a fast link, to save wake-ups, and less on a crawling one, to keep moving.
func (l lane) quantum() int {
	return max(1, min(mss, l.bytesIn(50*time.Millisecond)), l.bytesIn(2*time.Millisecond))
}

// delay draws the one-way delay of a segment.
func (l lane) delay(r *rand.Rand) time.Duration {
	if l.jitter == 0 {
		return l.rtt / 2
	}
	return max(0, l.rtt+time.Duration((2*r.Float64()-1)*float64(l.jitter))) / 2
}

func (l lane) maxDelay() time.Duration { return (l.rtt + l.jitter) / 2 }

// waitLimit bounds the bytes of one flow that wait for the wire.
func (l lane) waitLimit() int { return max(minFlowBytes, l.bytesIn(readAhead)) }

// holdLimit bounds all bytes of one flow. It leaves room to fill the link.
func (l lane) holdLimit() int {
	return min(maxFlowBytes, 2*l.waitLimit()+l.bytesIn(l.maxDelay()))
}
