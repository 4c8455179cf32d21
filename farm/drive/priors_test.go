package drive

import (
	"fmt"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
)

func TestPriorsAreBoundedAndFollowAChange(t *testing.T) {
	var r PriorRecord
	now := farm.Now()
	for range 1000 {
		r.Learn(agent.Lesson{Won: []string{"old"}, Lost: []string{"new"}}, now)
	}
	for range priorMemory {
		r.Learn(agent.Lesson{Won: []string{"new"}, Lost: []string{"old"}}, now)
	}
	if r.Priors["new"].Chance() <= r.Priors["old"].Chance() {
		t.Errorf("after the site changed: %+v", r.Priors)
	}
	for i := range MaxPriors {
		r.Learn(agent.Lesson{Won: []string{fmt.Sprint(i)}}, now.Add(time.Second))
	}
	if _, kept := r.Priors["new"]; kept || len(r.Priors) != MaxPriors {
		t.Errorf("%d are kept", len(r.Priors))
	}
	r.Learn(agent.Lesson{Won: []string{"late"}}, now.Add(PriorRetention+time.Hour))
	if len(r.Priors) != 1 {
		t.Errorf("%d outlived their time", len(r.Priors)-1)
	}
}
