package proof

import (
	"fmt"
	"time"

	"slowlane/farm"
)

// A page load waits for a core even on a quiet host, behind Chrome's own network
// and paint threads; a phone does too. So moderate loss counts only when someone
// else was taking the CPU, and without that only heavy loss does.
const (
	moderateLoss      = 0.20 // of the time that the pages were busy
	moderateLossFloor = 0.05 // seconds
	heavyLoss         = 0.50
	heavyLossFloor    = 0.5

	neighbourShare = 0.30 // of the cores
)

func judge(u usage, window time.Duration, cores int) farm.Fidelity {
	busy := u.due + u.lost
	loss, neighbours, steal := ratio(u.lost, busy), ratio(u.neighbours, busy), ratio(u.hostSteal, u.hostBusy+u.hostSteal)
	f := farm.Fidelity{Status: farm.FidelityOK, Evidence: &farm.FidelityEvidence{
		WindowMS:       farm.Round(window.Seconds()*1000, 0),
		CPUMS:          farm.Round(u.cpu*1000, 0),
		RunQueueMS:     farm.Round(u.queue*1000, 0),
		LostMS:         farm.Round(u.lost*1000, 0),
		LostPercent:    farm.Round(loss*100, 1),
		StealPercent:   farm.Round(steal*100, 1),
		NeighbourCores: farm.Round(neighbours, 2),
		Cores:          cores,
	}}

	var cause string
	switch moderate := loss >= moderateLoss && u.lost >= moderateLossFloor; {
	case moderate && neighbours >= neighbourShare*float64(cores):
		cause = fmt.Sprintf("other processes used %.1f of %d cores", neighbours, cores)
	case moderate && ratio(u.stolen, busy) >= moderateLoss:
		cause = fmt.Sprintf("the hypervisor took %.0f%% of the host's time", steal*100)
	case loss >= heavyLoss && u.lost >= heavyLossFloor:
		cause = "the browser needs more cores than it gets"
	default:
		return f
	}
	f.Status = farm.FidelityContended
	f.Reason = fmt.Sprintf("the pages lost %.0f ms, %.0f%% of their busy time, waiting for a core: %s", u.lost*1000, loss*100, cause)
	return f
}
