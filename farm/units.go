package farm

import (
	"math"
	"time"
)

// Now is the time as records hold it.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// Seconds converts a field with the unit _s.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Millis converts a field with the unit _ms.
func Millis(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// Round rounds v to the given number of decimal places.
func Round(v float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(v*scale) / scale
}
