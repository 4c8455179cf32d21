// Package link is the SOCKS5 proxy through which all of a lease's Chrome
// traffic passes, and the shaper behind the link network engine. Under the cdp
// engine it shares out the bandwidth, and delays what Chrome's throttle misses.
//
// Each connection is a circuit of two flows, one each way. All flows of one
// direction share one wire:
//
//	         waiting          wire             flying
//	read --> [][][] --+                  +--> [] [] [] --> write
//	                  +--> fair queue ---+
//	read --> [][][] --+    at the rate   +--> [] [] [] --> write
//	         slow start                       half the RTT, jitter
//
// The wire computes when each segment leaves and arrives from the time at which
// it was read, never from the time at which a goroutine woke. A busy machine
// therefore delivers a segment late, but the lateness does not add up.
package link
