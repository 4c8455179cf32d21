package farm

import (
	"cmp"
	"slices"
)

// The values of Fidelity.Status.
const (
	FidelityOK        = "ok"
	FidelityContended = "contended"
	// FidelityUnknown says that nothing was watched, as on macOS.
	FidelityUnknown = "unknown"
)

// Fidelity says whether the pages had the CPU they were due while a timing was
// taken, and whether a tunnel kept up. A contended timing is too slow by an unknown amount.
type Fidelity struct {
	Status   string            `json:"status" enum:"ok,contended,unknown" doc:"contended: the pages were starved of CPU, or a tunnel was slower than the conditions, so timings are too slow. unknown: that could not be watched"`
	Reason   string            `json:"reason,omitempty" doc:"Why the status is contended or unknown"`
	Evidence *FidelityEvidence `json:"evidence,omitempty" doc:"What the kernel counted; absent where it cannot be read"`
}

// FidelityEvidence is what the kernel counted while a timing was taken.
type FidelityEvidence struct {
	WindowMS       float64 `json:"window_ms" doc:"The time that was watched"`
	CPUMS          float64 `json:"cpu_ms" doc:"CPU time of the pages' main and worker threads"`
	RunQueueMS     float64 `json:"run_queue_ms" doc:"Time those threads waited for a core"`
	LostMS         float64 `json:"lost_ms" doc:"The part of the waiting and of steal time that delayed them; waiting that stands in for the governor's pauses is left out"`
	LostPercent    float64 `json:"lost_percent" doc:"lost_ms as a share of the time those threads were busy"`
	StealPercent   float64 `json:"steal_percent" doc:"Share of the host's busy time that its hypervisor took away"`
	NeighbourCores float64 `json:"neighbour_cores" doc:"Cores that other processes used while those threads were busy"`
	Cores          int     `json:"cores" doc:"Cores that the browser may run on"`
}

// Contended reports whether the timing was taken on a starved CPU, or through too slow a tunnel.
func (f Fidelity) Contended() bool { return f.Status == FidelityContended }

// WorstFidelity returns the fidelity of a result made of several timings: that
// of the most starved one.
func WorstFidelity(all ...Fidelity) Fidelity {
	if len(all) == 0 {
		return Fidelity{Status: FidelityOK, Reason: "nothing was timed"}
	}
	order := []string{FidelityOK, FidelityUnknown, FidelityContended}
	return slices.MaxFunc(all, func(a, b Fidelity) int {
		return cmp.Or(slices.Index(order, a.Status)-slices.Index(order, b.Status), cmp.Compare(a.lostPercent(), b.lostPercent()))
	})
}

func (f Fidelity) lostPercent() float64 {
	if f.Evidence == nil {
		return 0
	}
	return f.Evidence.LostPercent
}

// The values of Verification.Status.
const (
	Verified = "verified"
	Deviates = "deviates"
)

// Verification is the reply to verify: the conditions that were asked for,
// beside what a page in the lease really got.
type Verification struct {
	Status   string       `json:"status" enum:"verified,deviates" doc:"verified: every check is within its tolerance"`
	CPU      CPUProof     `json:"cpu"`
	Network  NetworkProof `json:"network"`
	Fidelity Fidelity     `json:"fidelity"`
	Warning  string       `json:"warning,omitempty" doc:"Which checks deviate"`
}

// CPUProof is the CPU part of a Verification.
type CPUProof struct {
	Engine      string  `json:"engine" enum:"cdp,governor"`
	Slowdown    Check   `json:"slowdown" doc:"throttled_ms divided by baseline_ms"`
	BaselineMS  float64 `json:"baseline_ms" doc:"What a fixed piece of work takes without the throttle"`
	ThrottledMS float64 `json:"throttled_ms" doc:"What the same work took under the lease's conditions"`
}

// NetworkProof is the network part of a Verification.
type NetworkProof struct {
	Engine       string `json:"engine" enum:"cdp,link"`
	Profile      string `json:"profile,omitempty" doc:"The preset in force"`
	Offline      bool   `json:"offline,omitempty" doc:"The lease is offline, and a request did fail"`
	DownloadKbps Check  `json:"download_kbps"`
	UploadKbps   Check  `json:"upload_kbps"`
	LatencyMS    Check  `json:"latency_ms"`
}

// Check is one quantity, asked against delivered.
type Check struct {
	Asked     *float64 `json:"asked" doc:"Null when unlimited"`
	Delivered *float64 `json:"delivered" doc:"Null when it could not be measured; reason says why"`
	OK        bool     `json:"ok" doc:"Delivered is within the tolerance of asked"`
	Reason    string   `json:"reason,omitempty"`
}
