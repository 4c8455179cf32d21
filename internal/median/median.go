// Package median is the one definition of a middle value.
package median

import "slices"

// Of is the median of values in any order, which it leaves as they are. They must not be empty.
func Of(values []float64) float64 {
	if !slices.IsSorted(values) {
		values = slices.Sorted(slices.Values(values))
	}
	n := len(values)
	return values[(n-1)/2]/2 + values[n/2]/2
}
