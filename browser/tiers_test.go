package browser

import (
	"testing"

	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm"
)

func TestATiersRateIsMeasuredAndNotTakenFromTheIndex(t *testing.T) {
	// No machine scores a third of this index, by which the middle tier would be 20x.
	agent := auditLease(t, farm.AgentLeaseRequest{Host: emulation.Host{Index: 20_000, MaxCPURate: emulation.HighestCPURate}})
	var reply farm.AgentEmulateReply
	change := emulation.Change{Conditions: emulation.Conditions{CPUTier: "mid-tier-mobile"}}
	chrometest.Must(t, agent.Call(chrometest.Context(t), farm.AgentEmulate, change, &reply))
	if rate := reply.Report.CPU.Rate; rate > 10 {
		t.Errorf("the rate is %v", rate)
	}
}
