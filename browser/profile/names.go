package profile

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"slowlane/browser/audit/trace"
	"slowlane/browser/sourcemap"
	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/internal/clip"
	"slowlane/internal/weburl"
)

const (
	// maxScripts bounds those whose maps are sought, the costliest first.
	maxScripts = 100
	maxName    = 120

	anonymous = "(anonymous)"
	topLevel  = "(top level)"
)

// place is a function, and a line in it if that is known. Its library is "" for the site's own code.
type place struct {
	journey.Place
	library string
	at      int
	// named is false for a stand-in, such as anonymous.
	named bool
}

// names holds what the maps said of the positions in a profile, so that no map need be kept.
type names struct {
	functions, statements map[trace.Position]place
	shares                map[string]sourcemap.Share
	// unmapped lists the scripts without a map, the costliest first.
	unmapped []*sourcemap.Script
}

// wanted is what is asked of one script.
type wanted struct {
	ms                    float64
	functions, statements map[trace.Position]bool
}

func (s stack) position() trace.Position {
	return trace.Position{URL: s.call.URL, Line: int(s.line) - 1, Column: int(s.column) - 1}
}

func resolve(ctx context.Context, in Input, stacks []map[stack]float64, forced []trace.Render) *names {
	scripts := map[string]*wanted{}
	of := func(address string) *wanted {
		if scripts[address] == nil {
			scripts[address] = &wanted{functions: map[trace.Position]bool{}, statements: map[trace.Position]bool{}}
		}
		return scripts[address]
	}
	for _, span := range stacks {
		for s, ms := range span {
			of(s.call.URL).statements[s.position()] = true
			for c := s.call; c != nil; c = scriptCall(c.Caller) {
				w := of(c.URL)
				w.functions[c.Position], w.ms = true, w.ms+ms
			}
		}
	}
	for _, r := range forced {
		for _, p := range r.Stack {
			w := of(p.URL)
			w.statements[p], w.ms = true, w.ms+r.Length()
		}
	}
	for address := range in.Unused {
		of(address)
	}
	delete(scripts, "")

	n := &names{functions: map[trace.Position]place{}, statements: map[trace.Position]place{}, shares: map[string]sourcemap.Share{}}
	byCost := func(a, b string) int { return cmp.Or(cmp.Compare(scripts[b].ms, scripts[a].ms), strings.Compare(a, b)) }
	for i, address := range slices.SortedFunc(maps.Keys(scripts), byCost) {
		script := &sourcemap.Script{URL: address, Missing: "is one of too many scripts to seek the source map of"}
		if i < maxScripts {
			script = in.Scripts(ctx, address)
		}
		n.add(script, scripts[address], in.Page)
		if unused, counted := in.Unused[address]; counted {
			for library, share := range script.Shares(unused) {
				n.shares[library] = sourcemap.Share{All: n.shares[library].All + share.All, Unused: n.shares[library].Unused + share.Unused}
			}
		}
	}
	return n
}

func (n *names) add(script *sourcemap.Script, w *wanted, page string) {
	library := sourcemap.PackageOf(script.URL)
	if !script.HasMap() {
		n.unmapped = append(n.unmapped, script)
		if site := weburl.Domain(script.URL); strings.HasPrefix(script.URL, "http") && site != weburl.Domain(page) {
			library = site
		}
	}
	generated := func(p trace.Position) place {
		name := cmp.Or(clip.End(p.Function, maxName), anonymous)
		return place{Place: journey.Place{Name: name, File: fileOf(script), Line: p.Line + 1, Column: p.Column + 1}, library: library, named: p.Function != ""}
	}
	for p := range w.functions {
		isTop := p.Function == "" && p.Line <= 0 && p.Column <= 0
		o, mapped := script.Define(p.Line, p.Column)
		switch found := generated(p); {
		case mapped && !isTop:
			n.functions[p] = original(o, p.Function)
		case !script.HasMap(): // In a bundle, the rest is the bundler's.
			if isTop {
				found.Name = topLevel
			}
			n.functions[p] = found
		}
	}
	for p := range w.statements {
		if o, mapped := script.Locate(p.Line, p.Column); mapped {
			n.statements[p] = original(o, p.Function)
		} else if !script.HasMap() && p.Line >= 0 {
			n.statements[p] = generated(p)
		}
	}
}

func fileOf(script *sourcemap.Script) string {
	address, _, _ := strings.Cut(script.URL, "?")
	return clip.Middle(address, maxName)
}

// original takes the name from the generated code if the source gives none, and a minifier has not been at it.
func original(o sourcemap.Origin, generatedName string) place {
	const longestMinified = 3
	p := place{Place: journey.Place{Name: o.Function, File: o.File, Line: o.DefinedAt + 1}, library: o.Package, at: o.Line + 1, named: o.Function != ""}
	if last := generatedName[strings.LastIndex(generatedName, ".")+1:]; !p.named && len(last) > longestMinified {
		p.Name = clip.End(last, maxName)
	}
	p.Name = cmp.Or(p.Name, anonymous)
	return p
}

// placesOf lists a stack's functions, the innermost first. Only the first can have a line.
func (n *names) placesOf(s stack) (places []place) {
	for c := s.call; c != nil; c = scriptCall(c.Caller) {
		if p, known := n.functions[c.Position]; known {
			p.at = 0
			places = append(places, p)
		}
	}
	at, known := n.statements[s.position()]
	function, defined := n.functions[s.call.Position]
	switch {
	case !known:
	case defined && at.Column > 0: // There is no map.
		places[0].at = at.Line
	case defined && at.File == function.File && (!at.named || at.Place == function.Place):
		places[0].at = at.at
	default: // A bundler has moved this code out of its function or its module.
		if !at.named {
			at.Name, at.Line = topLevel, 1
		}
		places = slices.Insert(places, 0, at)
	}
	return places
}

// blame sums forced layouts by the innermost line of the site's own code.
func (n *names) blame(forced []trace.Render) (all []journey.ForcedLayout) {
	sums := map[journey.Place]journey.ForcedLayout{}
	for _, r := range forced {
		var places []place
		for _, p := range r.Stack {
			if found, known := n.statements[p]; known {
				places = append(places, found)
			}
		}
		if len(places) > 0 {
			p := places[max(0, slices.IndexFunc(places, isOwn))]
			p.Line = cmp.Or(p.at, p.Line)
			sums[p.Place] = journey.ForcedLayout{Place: p.Place, Count: sums[p.Place].Count + 1, TotalMS: sums[p.Place].TotalMS + r.Length()}
		}
	}
	for _, sum := range sums {
		if sum.TotalMS = farm.Round(sum.TotalMS, 0); sum.TotalMS >= leastMS {
			all = append(all, sum)
		}
	}
	slices.SortFunc(all, func(a, b journey.ForcedLayout) int {
		return cmp.Or(cmp.Compare(b.TotalMS, a.TotalMS), comparePlaces(a.Place, b.Place))
	})
	return all[:min(len(all), maxListed)]
}

func isOwn(p place) bool { return p.library == "" }

func comparePlaces(a, b journey.Place) int {
	return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, strings.Compare(a.Name, b.Name))
}

// notes explains the generated positions in a profile.
func (n *names) notes(p journey.Profile) (notes []string) {
	for _, script := range n.unmapped {
		file := fileOf(script)
		shown := slices.ContainsFunc(p.Functions, func(f journey.Function) bool { return f.File == file }) ||
			slices.ContainsFunc(p.ForcedLayouts, func(f journey.ForcedLayout) bool { return f.File == file })
		if shown && len(notes) < maxListed {
			notes = append(notes, path.Base(file)+" "+script.Missing+". Its names and positions are those of the code as it is served.")
		}
	}
	return notes
}
