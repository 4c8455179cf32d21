package drive

import (
	"context"
	"maps"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/internal/wait"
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

// PriorRecord is what one owner's forks have shown of one origin. Its keys are
// hashes of a candidate and its goal, so it holds nothing of a page.
type PriorRecord struct {
	Format int                    `json:"v"`
	Priors map[string]agent.Prior `json:"priors"`
}

// Learn adds a lesson to r.
func (r *PriorRecord) Learn(l agent.Lesson, now time.Time) {
	priors := map[string]agent.Prior{}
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
func (c *Controls) priors(ctx context.Context, origin string) map[string]agent.Prior {
	r, err := c.Priors.Priors(ctx, access.CallerOf(ctx).Owner, origin)
	if err != nil {
		c.Logger.Warn("a fork runs without its priors", "error", err)
	}
	return r.Priors
}

func (c *Controls) learn(ctx context.Context, l *agent.Lesson) {
	if l == nil {
		return
	}
	ctx, done := wait.CleanupContext(ctx)
	defer done()
	if err := c.Priors.UpdatePriors(ctx, access.CallerOf(ctx).Owner, l.Origin, func(r *PriorRecord) { r.Learn(*l, farm.Now()) }); err != nil {
		c.Logger.Warn("what won a fork was not stored", "error", err)
	}
}
