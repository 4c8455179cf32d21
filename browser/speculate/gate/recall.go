package gate

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"slowlane/browser/speculate/cache"
)

// Limits of what a branch keeps for its replay.
const (
	maxKeptBytes = 8 << 20
	maxKeptReads = 200
	recallWithin = 10 * time.Second
)

// keptRead is a response that no cache may hold, but that a replay which follows at once need not fetch again.
type keptRead struct {
	request  cache.Request
	response cache.Response
}

// KeepReads says whether branches keep such responses.
func (s *Scope) KeepReads(keep bool) { s.keeping.Store(keep) }

// keeps reports, from its head, whether a response is one to keep. Its request must name nobody: a server that
// knows who asks may note the visit, or give out a token, and must then see the replay come last.
func (g *Gate) keeps(q cache.Request, s cache.Response) bool {
	if !g.scope.keeping.Load() || g.tab != nil || g.identity != "" || q.Header.Get("Cookie")+q.Header.Get("Authorization") != "" {
		return false
	}
	s.Header = s.Header.Clone()
	s.Header.Set("Cache-Control", "max-age=1")
	s.Header.Del("Pragma")
	report := g.Report()
	return report.BlockedWrites+report.SentCount == 0 && s.Status == http.StatusOK && cache.Storable(q, s)
}

func (g *Gate) keep(q cache.Request, s cache.Response) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.kept) < maxKeptReads && g.keptBytes+len(s.Body) <= maxKeptBytes {
		g.kept, g.keptBytes = append(g.kept, keptRead{q, s}), g.keptBytes+len(s.Body)
	}
}

// Recall lets g answer with what a branch has kept: each response once, and none after a write.
func (g *Gate) Recall(branch *Gate) {
	branch.mu.Lock()
	kept := slices.Clone(branch.kept)
	branch.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.kept = kept
}

func (g *Gate) recall(q cache.Request) (s cache.Response, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tab == nil || g.report.SentCount > 0 {
		return s, false
	}
	i := slices.IndexFunc(g.kept, func(k keptRead) bool {
		return k.request.URL == q.URL && maps.EqualFunc(k.request.Header, q.Header, slices.Equal) && time.Since(k.response.Asked) < recallWithin
	})
	if i < 0 {
		return s, false
	}
	s = g.kept[i].response
	g.kept = slices.Delete(g.kept, i, i+1)
	return s, true
}
