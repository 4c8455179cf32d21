package runner

import (
	"slices"
	"sync"

	"slowlane/farm/audit"
)

const (
	// strainStep is how many quiet turns make up for a contended one.
	strainStep = 8
	// doublingStrain is the strain at which runs are charged twice as much.
	doublingStrain = 4 * strainStep
)

// withHeadroom is what a run is charged for the cores that it uses on average. It uses them in bursts, and the more
// of its time those take, the more often they would meet another run's. From half a core it gets a whole one.
func withHeadroom(cores float64) float64 { return min(cores, 0.5) / (1 - min(cores, 0.5)) }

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
		n.strain = min(n.strain+strainStep, 3*doublingStrain)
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

// of is the cores to charge a run: those of its cell, or else the mean under its conditions, or else a typical page's.
// Strain and each contended try raise it, and a last try gets a whole core unless it is a first one of a known cell.
func (n *needs) of(g *grid, at spot, contendedTries int) float64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	cores, seen := n.byCell[g.cell(at)]
	if column := n.byColumn[at.column]; !seen && column.count > 0 {
		cores = column.sum / column.count
	} else if !seen {
		_, cores, _ = g.typicalRun(at.column)
	}
	if contendedTries >= g.Retries && (contendedTries > 0 || !seen) {
		return 1
	}
	return min(1, withHeadroom(cores)*(1+float64(contendedTries)+float64(n.strain)/doublingStrain))
}
