package diagnose

import (
	"math"

	"slowlane/farm"
)

// maxChanges bounds the frames of a run's filmstrip file.
const maxChanges = 100

// changes returns each change of the screen at its own time. Of too many, it keeps
// the last in each of maxChanges even spans, so that an animation cannot crowd out the rest.
func (l *Load) changes() []farm.FilmstripFrame {
	kept := []farm.FilmstripFrame{}
	span := func(i int) float64 {
		return max(1, math.Ceil(l.Frames[i].Time/l.Frames[len(l.Frames)-1].Time*maxChanges))
	}
	for i, f := range l.Frames {
		if len(l.Frames) <= maxChanges || i == len(l.Frames)-1 || span(i) != span(i+1) {
			kept = append(kept, farm.FilmstripFrame{TimeMS: math.Round(f.Time), JPEG: f.JPEG})
		}
	}
	return kept
}
