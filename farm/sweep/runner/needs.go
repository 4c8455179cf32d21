package runner

import (
	"slices"
	"sync"

	"slowlane/farm/audit"
)

const (
	// headroom is what a run is charged for each core that its cell was seen to use. Runs use their CPU in
	// bursts, and would wait for each other on a host that they filled.
	headroom = 1.25
	// strainStep is how many quiet turns make up for a contended one.
	strainStep = 8
)

// needs is what a worker has seen of the CPU that a sweep's runs use.
type needs struct {
	mu       sync.Mutex
	byCell   map[int]float64 // by grid.cell: the cores of the last run
	byColumn map[int]mean
	strain   int // rises by strainStep with each contended turn, and falls by 1 with any other
}

type mean struct{ sum, count float64 }

// note learns from the loads of one try. A contended load took longer than it should, and so seems to need less.
func (n *needs) note(g *grid, at spot, loads []audit.Load) (contended bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.ContainsFunc(loads, isStarved) {
		n.strain = min(n.strain+strainStep, 4*strainStep)
		return true
	}
	n.strain = max(n.strain-1, 0)
	if n.byCell == nil {
		n.byCell, n.byColumn = map[int]float64{}, map[int]mean{}
	}
	if l := loads[0]; len(loads) == 1 && l.Err == nil && l.Run.Cores > 0 {
		column := n.byColumn[at.column]
		n.byCell[g.cell(at)], n.byColumn[at.column] = l.Run.Cores, mean{column.sum + l.Run.Cores, column.count + 1}
	}
	return false
}

// of is the cores to charge a run: those of its cell, or else the mean under its conditions, or else 0 for not known.
// It is a whole core at least if the run was contended, or if the sweep's runs often are.
func (n *needs) of(g *grid, at spot, contendedTries int) float64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	cores, seen := n.byCell[g.cell(at)]
	if column := n.byColumn[at.column]; !seen && column.count > 0 {
		cores = column.sum / column.count
	}
	if contendedTries > 0 || n.strain > strainStep {
		return max(1, cores*headroom)
	}
	return cores * headroom
}
