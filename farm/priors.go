package farm

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Limits of what is remembered of forks. The least recently used make room.
const (
	PriorRetention = 30 * 24 * time.Hour
	// MaxPriorOrigins bounds the origins of one owner, and MaxPriors the candidates of one origin.
	MaxPriorOrigins = 500
	MaxPriors       = 200

	// priorMemory is the number of tries at which the counts are halved, so that a site may change.
	priorMemory = 20
)

// PriorFormat is the version of PriorRecord's stored form.
const PriorFormat = 1

// Prior is how one candidate has fared.
type Prior struct {
	Wins   float64   `json:"wins"`
	Tries  float64   `json:"tries"`
	UsedAt time.Time `json:"used_at"`
}

// Chance estimates that it wins again. Without tries it is a half.
func (p Prior) Chance() float64 { return (p.Wins + 1) / (p.Tries + 2) }

// PriorRecord is what one owner's forks have shown of one origin. Its keys are
// hashes of a candidate and its goal, so it holds nothing of a page.
type PriorRecord struct {
	Format int              `json:"v"`
	Priors map[string]Prior `json:"priors"`
}

// Lesson says which of some candidates won.
type Lesson struct {
	Origin string   `json:"origin"`
	Won    []string `json:"won"`
	Lost   []string `json:"lost"`
}

// Learn adds a lesson to r.
func (r *PriorRecord) Learn(l Lesson, now time.Time) {
	priors := map[string]Prior{}
	maps.Copy(priors, r.Priors)
	for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Won, l.Lost)))) {
		p := priors[key]
		if p.Tries >= priorMemory {
			p.Wins, p.Tries = p.Wins/2, p.Tries/2
		}
		if slices.Contains(l.Won, key) {
			p.Wins++
		}
		p.Tries, p.UsedAt = p.Tries+1, now
		priors[key] = p
	}
	newestFirst := slices.SortedFunc(maps.Keys(priors), func(a, b string) int { return priors[b].UsedAt.Compare(priors[a].UsedAt) })
	for i, key := range newestFirst {
		if i >= MaxPriors || now.Sub(priors[key].UsedAt) > PriorRetention {
			delete(priors, key)
		}
	}
	r.Format, r.Priors = PriorFormat, priors
}

// PriorStore remembers which branches won, for PriorRetention after an origin's last lesson.
type PriorStore interface {
	// Priors returns an empty record for an origin that has none.
	Priors(ctx context.Context, owner, origin string) (PriorRecord, error)
	// UpdatePriors calls change on the record, again if another writer gets in between, and stores it.
	UpdatePriors(ctx context.Context, owner, origin string, change func(*PriorRecord)) error
}

// priors never fails: a fork is still right without them.
func (s *Service) priors(ctx context.Context, origin string) map[string]Prior {
	r, err := s.Store.Priors(ctx, CallerOf(ctx).Owner, origin)
	if err != nil {
		s.Logger.Warn("a fork runs without its priors", "error", err)
	}
	return r.Priors
}

func (s *Service) learn(ctx context.Context, l *Lesson) {
	if l == nil {
		return
	}
	ctx, done := lastly(ctx)
	defer done()
	if err := s.Store.UpdatePriors(ctx, CallerOf(ctx).Owner, l.Origin, func(r *PriorRecord) { r.Learn(*l, Now()) }); err != nil {
		s.Logger.Warn("what won a fork was not stored", "error", err)
	}
}
