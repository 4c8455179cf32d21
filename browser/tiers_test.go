package browser

import (
	"testing"

	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm/agent"
)

func TestATiersRateIsMeasuredAndNotTakenFromTheIndex(t *testing.T) {
	// No machine scores a third of this index, by which the middle tier would be 20x.
	ref := auditLease(t, agent.LeaseRequest{Host: emulation.Host{Index: 20_000, MaxCPURate: emulation.HighestCPURate}})
	change := emulation.Change{Conditions: emulation.Conditions{CPUTier: "mid-tier-mobile"}}
	reply, err := agent.Emulate.Call(chrometest.Context(t), ref, change)
	chrometest.Must(t, err)
	if rate := reply.Report.CPU.Rate; rate > 10 {
		t.Errorf("the rate is %v", rate)
	}
}
