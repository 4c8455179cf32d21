package gate

import (
	"net/http"
	"slices"
	"time"

	"slowlane/browser/speculate/cache"
	"slowlane/farm"
)

// maxSpared bounds the addresses that a gate remembers of pictures which it did not fetch.
const maxSpared = 100

// blankPicture stands in for any other. It has a size, so that a link which is only a picture can be clicked.
const blankPicture = `<svg xmlns="http://www.w3.org/2000/svg" width="32" height="32"/>`

// SparePictures says whether branches get a blank for each picture that is not in the cache.
// It leaves the link to the pages, for a round at which nobody looks.
func (s *Scope) SparePictures(spare bool) {
	s.sparing.Store(spare)
}

// spares answers a request for a picture with a blank, if it is to.
func (g *Gate) spares(r *request, q cache.Request) bool {
	if g.tab != nil || r.Type != "Image" || !g.scope.sparing.Load() {
		return false
	}
	if entry, _ := g.network.cache.Get(q, time.Now()); entry != nil {
		return false
	}
	g.mu.Lock()
	if len(g.spared) < maxSpared {
		g.spared = append(g.spared, r.Request.URL)
	}
	g.mu.Unlock()
	g.network.answer(r, farm.GivenResponse{Status: http.StatusOK, Headers: map[string]string{"Content-Type": "image/svg+xml"}, Body: blankPicture})
	return true
}

// Spared lists the pictures for which the gate has given a blank.
func (g *Gate) Spared() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.spared)
}

// PrefetchOnly drops what waits to be prefetched, and fetches these pictures.
func (s *Scope) PrefetchOnly(pictures []string) {
	if s.prefetcher != nil {
		s.prefetcher.Only(pictures)
	}
}
