package queue

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/drive"
	"slowlane/internal/farmtest"
)

func TestPriors(t *testing.T) {
	ctx := t.Context()
	s, err := Open(ctx, farmtest.StartRedis(t).URL, slog.Default())
	farmtest.Must(t, err)
	defer s.Close()
	teach := func(owner, origin string) {
		if err := s.UpdatePriors(ctx, owner, origin, func(r *drive.PriorRecord) { r.Learn(agent.Lesson{Won: []string{"a"}}, farm.Now()) }); err != nil {
			t.Error(err)
		}
	}
	wins := func(owner, origin string) float64 {
		r, err := s.Priors(ctx, owner, origin)
		farmtest.Must(t, err)
		return r.Priors["a"].Wins
	}

	var teachers sync.WaitGroup
	for range 10 {
		teachers.Go(func() { teach("shop", "https://a.example") })
	}
	teachers.Wait()
	teach("docs", "https://a.example")
	if own, other, elsewhere := wins("shop", "https://a.example"), wins("docs", "https://a.example"), wins("shop", "https://b.example"); own != 10 || other != 1 || elsewhere != 0 {
		t.Errorf("the wins are %g, %g for another owner and %g for another origin", own, other, elsewhere)
	}
	record, index := priorKeys("shop", "https://a.example")
	if s.redis.TTL(ctx, record).Val() <= 0 || s.redis.TTL(ctx, index).Val() <= 0 {
		t.Error("priors must expire")
	}

	for i := range drive.MaxPriorOrigins + 20 {
		teach("shop", fmt.Sprint("https://", i, ".example"))
	}
	if kept := len(s.redis.Keys(ctx, index+":*").Val()); kept != drive.MaxPriorOrigins || wins("docs", "https://a.example") != 1 {
		t.Errorf("%d origins are kept", kept)
	}

	sample, err := os.ReadFile("testdata/priors-v1.json")
	farmtest.Must(t, err)
	farmtest.Must(t, s.redis.Set(ctx, record, sample, 0).Err())
	if r, err := s.Priors(ctx, "shop", "https://a.example"); err != nil || r.Priors["3f1c9a7be2d04c5a8e6b1d20"].Wins != 3 {
		t.Errorf("a record of format 1 reads as %+v, %v", r, err)
	}
	farmtest.Must(t, s.redis.Set(ctx, record, `{"v": 2}`, 0).Err())
	if err := s.UpdatePriors(ctx, "shop", "https://a.example", func(*drive.PriorRecord) {}); !farm.HasCode(err, "newer_format") {
		t.Errorf("changing a newer record gives %v", err)
	}
}
