package diagnose

import (
	"testing"

	"slowlane/browser/audit/trace"
)

func TestAnAnimationDoesNotCrowdOutOtherChanges(t *testing.T) {
	frames := []trace.Frame{{Time: 0}}
	for i := range 600 {
		frames = append(frames, trace.Frame{Time: 1000 + float64(i)})
	}
	frames = append(frames, trace.Frame{Time: 5000}, trace.Frame{Time: 10_000})
	kept := (&Load{Page: &trace.Page{Frames: frames}}).changes()
	n := len(kept)
	if n > maxChanges || kept[0].TimeMS != 0 || kept[n-3].TimeMS != 1599 || kept[n-2].TimeMS != 5000 || kept[n-1].TimeMS != 10_000 {
		t.Errorf("kept %v", kept)
	}
	if few := (&Load{Page: &trace.Page{Frames: frames[:50]}}).changes(); len(few) != 50 {
		t.Errorf("of 50 changes %d were kept", len(few))
	}
}
