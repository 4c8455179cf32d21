package job_test

import (
	"testing"

	"slowlane/farm/job"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm/simtest"
)

func TestAFinishedJobIsSummarizedOnce(t *testing.T) {
	node := simtest.Idle(t)
	j, err := node.Jobs.Submit(t.Context(), "audit", "", "request", false)
	ft.Must(t, err)
	for _, c := range []struct {
		id, offered string
		finished    bool
		want        string
	}{
		{j.ID, "under way", false, "under way"}, {j.ID, "done", true, "done"}, {j.ID, "read again", true, "done"},
		{"expired", "first", true, "first"}, {"expired", "second", true, "second"},
	} {
		got, err := job.Digest(t.Context(), node.Jobs, c.id, func() (string, bool, error) { return c.offered, c.finished, nil })
		if err != nil || got != c.want {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}
