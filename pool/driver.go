// Package pool is the worker: it keeps warm browsers, starts the sessions that
// are placed on it, watches their leases and cleans up after other workers.
package pool

import (
	"context"
	"time"

	"slowlane/farm"
)

// Driver starts, lists and stops lease agents. It knows nothing of sessions,
// and never touches what belongs to another farm. pool/drivertest holds the
// contract as tests.
type Driver interface {
	// Describe checks that agents can be started, and says where they would
	// run. Its error is a *farm.Error with the remedy.
	Describe(ctx context.Context) (Place, error)
	// Start runs an agent that outlives this process, and returns an address
	// at which the API can reach it. The agent need not be listening yet. After
	// an error the caller still calls Stop.
	Start(ctx context.Context, spec Spec) (addr string, err error)
	// List returns all of the farm's agents that have left anything behind,
	// running or not, whichever worker started them.
	List(ctx context.Context) ([]Found, error)
	// Stop kills an agent and returns when nothing is left of it. Stopping one
	// that is gone is no error.
	Stop(ctx context.Context, id string) error
}

// Cluster is a Driver whose agents run wherever a scheduler puts them. The
// scheduler keeps the count of CPU, by each agent's Spec.Share.
type Cluster interface {
	Driver
	// Node names the machine of an agent that has been started, or is "".
	Node(id string) string
	// Fate says what took an agent away, or is nil if the cluster did not. It
	// waits a few seconds for the news of an agent that still seems to run.
	Fate(ctx context.Context, id string) *farm.Error
}

// Delay is what holds up a start that may still succeed. Start returns the
// last one if its context ends first.
type Delay struct {
	Reason *farm.Error
	// NoRoom means that stopping other agents may help.
	NoRoom bool
}

func (d *Delay) Error() string { return d.Reason.Message }
func (d *Delay) Unwrap() error { return d.Reason }

// Place is where a driver's agents run.
type Place struct {
	Driver string
	// Backend is the same for drivers that can list and stop each other's agents.
	Backend string
	// Host is the same for drivers whose browsers share CPUs.
	Host string
	// SharesCPU says that its browsers run on the worker's machine, as a rule.
	SharesCPU bool
	// Cores is 0 for a Cluster.
	Cores float64
	// WarmShare is the CPU that a Cluster sets aside for a warm agent, and
	// WarmFor the age up to which one may be leased.
	WarmShare float64
	WarmFor   time.Duration
}

// Instance is an agent and the worker that started it.
type Instance struct{ ID, Worker string }

// Found is an entry of Driver.List.
type Found struct {
	Instance
	Running bool
}

// Spec is an agent to start.
type Spec struct {
	Instance
	Secret string
	// Share is the cores that a Cluster sets aside for it; 0 is Place.WarmShare.
	Share float64
	// Delayed, if set, is called by Start whenever the reason for a wait changes.
	Delayed func(*Delay)
}

// SecretVariable is the environment variable that gives an agent its secret.
const SecretVariable = "SLOWLANE_AGENT_SECRET"
