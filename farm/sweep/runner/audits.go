package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/artifact"
	"slowlane/farm/sweep/results"
)

// Which run is a cell's median is known only after its last, and keeping every report until then would
// fill the artifact store. So a cell keeps the few that lie nearest to its median so far, and in the end
// one. Up to six runs, that is always the median run's.
const (
	maxCandidates = 3
	// auditedRounds are the rounds whose reports compete.
	auditedRounds = 25
	uploadWithin  = 30 * time.Second
)

func (g *grid) audited(at spot) bool {
	return g.Audits && at.round < auditedRounds && len(g.Sides) == 0
}

// candidate is a recorded turn, as its own median run.
type candidate struct {
	turn  Turn
	run   results.Run
	audit string
}

// worthKeeping returns those with an audit, nearest to the median first, and how many of them to keep.
func worthKeeping(all []candidate, toCome int) (audited []candidate, keep int) {
	all = slices.Clone(all)
	for {
		runs := make([]results.Run, len(all))
		for i, c := range all {
			runs[i] = c.run
		}
		i := results.MedianRun(runs)
		if i < 0 {
			return audited, min(len(audited), maxCandidates, toCome+1)
		}
		if all[i].audit != "" {
			audited = append(audited, all[i])
		}
		all = slices.Delete(all, i, i+1)
	}
}

// candidates reads the recorded turns of a turn's cell, and counts those that are still to come.
func (s *Sweeper) candidates(ctx context.Context, g *grid, turn Turn) (all []candidate, toCome int, err error) {
	var turns []Turn
	at := g.spotOf(turn)
	for at.round = range min(g.Rounds, auditedRounds) {
		turns = append(turns, g.turnOf(turn.Sweep, at))
	}
	stored, err := s.Store.Turns(ctx, turns)
	for _, t := range stored {
		sided, err := runsOf(t)
		if err != nil {
			return nil, 0, err
		}
		runs := plainRuns(sided)
		if i := results.MedianRun(runs); i >= 0 {
			all = append(all, candidate{t.Turn, runs[i], t.Audit})
		}
	}
	return all, len(turns) - len(stored), err
}

// offerAudit stores the report of a run that may be its cell's median, and returns the artifact's id or "".
func (s *Sweeper) offerAudit(ctx context.Context, g *grid, turn Turn, run results.Run, whole *farm.AuditRun) string {
	all, toCome, err := s.candidates(ctx, g, turn)
	if err != nil || !s.Files.Enabled() {
		return ""
	}
	audited, keep := worthKeeping(append(all, candidate{turn, run, "offered"}), max(0, toCome-1))
	if !slices.ContainsFunc(audited[:keep], func(c candidate) bool { return c.turn == turn }) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, uploadWithin)
	defer cancel()
	page, err := s.Runner.StoreReport(ctx, whole, "")
	if err != nil {
		s.Logger.Warn("a sweep's run is recorded without its report", "sweep", turn.Sweep, "error", err)
		return ""
	}
	return page.ID
}

// keepsOwnFile reports whether a run of a variant leaves a file: a trial's its filmstrip, and another's its report,
// in the round that is profiled.
func (g *grid) keepsOwnFile(at spot) bool {
	return len(g.Sides) > 0 && g.Audits && (at.round == 0 || g.Trial && at.round < picturedRounds)
}

// storeOwnFile returns the id of that file, or "".
func (s *Sweeper) storeOwnFile(ctx context.Context, g *grid, run *farm.AuditRun) string {
	ctx, cancel := context.WithTimeout(ctx, uploadWithin)
	defer cancel()
	var file farm.Artifact
	var err error
	if g.Trial {
		frames, _ := json.Marshal(farm.Filmstrip{Format: farm.FilmstripFormat, Frames: run.Filmstrip}) // they came from JSON
		file, err = s.Files.Put(ctx, artifact.Meta{Kind: "filmstrip", Name: "filmstrip.json", ContentType: "application/json"}, bytes.NewReader(frames))
	} else {
		file, err = s.Runner.StoreReport(ctx, run, "")
	}
	if err != nil {
		s.Logger.Warn("a sweep's run is recorded without its report", "error", err)
		return ""
	}
	return file.ID
}

// pruneAudits deletes the reports of a turn's cell that no longer stand a chance.
func (s *Sweeper) pruneAudits(ctx context.Context, g *grid, turn Turn) {
	all, toCome, err := s.candidates(ctx, g, turn)
	audited, keep := worthKeeping(all, toCome)
	if err != nil || keep == len(audited) {
		return
	}
	var drop []Turn
	for _, c := range audited[keep:] {
		drop = append(drop, c.turn)
	}
	if dropped, _ := s.Store.DropAudits(ctx, audited[0].turn, drop); dropped {
		for _, c := range audited[keep:] {
			s.Files.Discard(ctx, c.audit)
		}
	}
}

// maxAuditedCells is the largest sweep that keeps an audit for each cell.
const maxAuditedCells = 2000
