package median

import (
	"slices"
	"testing"
)

func TestTheMedianOfAnyOrderLeavesThatOrder(t *testing.T) {
	values := []float64{9, 1, 4, 2}
	if even, odd := Of(values), Of(values[:3]); even != 3 || odd != 4 || !slices.Equal(values, []float64{9, 1, 4, 2}) {
		t.Errorf("got %g and %g, and the values are %v", even, odd, values)
	}
}
