package results

import (
	"encoding/json"
	"io"
	"math"

	"slowlane/farm"
	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
)

const (
	// MaxFileBytes bounds a results.json. The largest sweep writes about a tenth of it.
	MaxFileBytes = 1 << 30
	// MaxRuns bounds the runs of a sweep, and so its cells.
	MaxRuns = 100_000
	// maxEntries bounds the entries of all lists: a run's and a cell's problems, warnings and verdicts.
	maxEntries = 50 * MaxRuns
	// maxValue bounds a metric or a limit, so that no sum of them overflows.
	maxValue = 1e12
)

const readHint = "Give the results.json that slowlane sweep --out wrote."

// hasTooManyRuns counts before anything is built, as an empty cell or run takes a hundred times its bytes.
func hasTooManyRuns(data []byte) bool {
	const cellsDepth = 2
	if jsonsize.Entries(data, cellsDepth, 2*MaxRuns) > 2*MaxRuns || jsonsize.Entries(data, math.MaxInt, maxEntries) > maxEntries {
		return true
	}
	var shape struct{ Cells []struct{ Runs []struct{} } }
	_ = json.Unmarshal(data, &shape) // Read reports what is wrong
	runs := 0
	for _, cell := range shape.Cells {
		runs += len(cell.Runs)
	}
	return max(runs, len(shape.Cells)) > MaxRuns
}

// Read opens a results.json. It works the statistics and verdicts out again from the runs.
func Read(from io.Reader) (*Results, error) {
	data, err := io.ReadAll(io.LimitReader(from, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileBytes {
		return nil, farm.Invalid("the results are larger than %d MB", MaxFileBytes>>20).WithHint(readHint)
	}
	data = plaintext.Decode(data)
	if hasTooManyRuns(data) {
		return nil, farm.Invalid("these are not a sweep's results: they have more cells or runs than a sweep can have").WithHint(readHint)
	}
	var r Results
	err = json.Unmarshal(data, &r)
	switch {
	case r.Version > VersionWithVariants:
		return nil, farm.Invalid("the results have format %d, and this Slowlane reads format %d", r.Version, VersionWithVariants).WithHint("Upgrade Slowlane.")
	case err != nil:
		return nil, farm.Invalid("these are not a sweep's results: %.300s", placed(err, data)).WithHint(readHint)
	case r.Version < 1 || r.Cells == nil:
		return nil, farm.Invalid("these are not a sweep's results: version or cells is missing").WithHint(readHint)
	}
	seen := make(map[CellKey]bool, len(r.Cells))
	ids := MetricIDs()
	for i := range r.Cells {
		c := &r.Cells[i]
		if err := farm.CheckURL(c.URL); err != nil {
			return nil, farm.Invalid("cells[%d].url: %v", i, err).WithHint(readHint)
		}
		c.Users = max(c.Users, 1)
		if seen[c.CellKey] {
			return nil, farm.Invalid("cells[%d] repeats %.200q", i, c.CellKey).WithHint(readHint)
		}
		seen[c.CellKey] = true
		for j := range c.Runs {
			for _, id := range append(c.Runs[j].IDs(), ids...) {
				if v, _ := c.Runs[j].Value(id); math.Abs(v) > maxValue {
					return nil, farm.Invalid("cells[%d].runs[%d] has %g as its %s", i, j, v, id).WithHint(readHint)
				}
			}
		}
	}
	r.Budgets.Migrate(r.Setup.Rules)
	r.Summarize()
	return &r, nil
}
