package profile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// ledger adds up time by function and by package.
type ledger struct {
	accounts map[journey.Place]*account
	packages map[string]float64
}

type account struct {
	place
	self, total float64
	// These split self.
	lines map[int]float64
	calls map[place]float64
	steps map[string]float64
}

func newLedger() *ledger {
	return &ledger{accounts: map[journey.Place]*account{}, packages: map[string]float64{}}
}

func (l *ledger) account(p place) *account {
	if l.accounts[p.Place] == nil {
		l.accounts[p.Place] = &account{place: p, lines: map[int]float64{}, calls: map[place]float64{}, steps: map[string]float64{}}
	}
	return l.accounts[p.Place]
}

// charge books the time of a stack, innermost first. One with none of the site's code is its library's own.
func (l *ledger) charge(stack []place, ms float64, step string) {
	if len(stack) == 0 {
		return
	}
	l.packages[stack[0].library] += ms
	own := max(0, slices.IndexFunc(stack, isOwn))
	a := l.account(stack[own])
	a.self += ms
	a.steps[step] += ms
	if own > 0 {
		entry := stack[own-1]
		entry.at = 0
		a.calls[entry] += ms
	} else if stack[0].at > 0 {
		a.lines[stack[0].at] += ms
	}
	counted := map[journey.Place]bool{}
	for _, p := range stack[own:] {
		if !counted[p.Place] {
			counted[p.Place] = true
			l.account(p).total += ms
		}
	}
}

// largest returns the key with the most time, which is 0 if there is none.
func largest[K comparable](times map[K]float64, compare func(a, b K) int) (key K, ms float64) {
	for _, k := range slices.SortedFunc(maps.Keys(times), compare) {
		if times[k] > ms {
			key, ms = k, times[k]
		}
	}
	return key, ms
}

// costliest lists at most n functions. It is never nil.
func (l *ledger) costliest(n int) []journey.Function {
	accounts := slices.SortedFunc(maps.Values(l.accounts), func(a, b *account) int {
		return cmp.Or(cmp.Compare(b.self, a.self), comparePlaces(a.Place, b.Place))
	})
	functions := []journey.Function{}
	for _, a := range accounts[:min(len(accounts), n)] {
		if a.self < max(leastMS, leastShare*accounts[0].self) {
			break
		}
		const notable = 0.25
		f := journey.Function{Place: a.Place, SelfMS: farm.Round(a.self, 0), TotalMS: farm.Round(a.total, 0), Package: a.library}
		f.Step, _ = largest(a.steps, strings.Compare)
		if line, ms := largest(a.lines, cmp.Compare); ms >= notable*a.self && line >= a.Line {
			f.HotLine = line
		}
		if entry, ms := largest(a.calls, func(a, b place) int { return comparePlaces(a.Place, b.Place) }); ms >= notable*a.self {
			f.Library = &journey.LibraryCall{Place: entry.Place, Package: entry.library, MS: farm.Round(ms, 0)}
		}
		functions = append(functions, f)
	}
	return functions
}
