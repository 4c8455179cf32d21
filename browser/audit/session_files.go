package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"slowlane/browser/audit/lighthouse"
	"slowlane/browser/video"
	"slowlane/farm"
)

// The files of a run, by the names that users get them under.
const (
	traceName = "trace.json"
	videoName = "video.mp4"
	harName   = "network.har"
)

// keepFiles hands the files that a run left in dir to the farm.
func (m *Measurer) keepFiles(dir string) (kept []farm.AuditArtifact, err error) {
	for _, f := range []struct{ kind, name, contentType string }{
		{"trace", traceName, "application/json"}, {"har", harName, "application/json"}, {"video", videoName, video.ContentType},
		{"lighthouse_json", lighthouse.JSONFile, "application/json"}, {"lighthouse_html", lighthouse.HTMLFile, "text/html; charset=utf-8"},
	} {
		file, err := os.Open(filepath.Join(dir, f.name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		artifact, err := m.Files.Create(f.kind, f.name, f.contentType, func(w io.Writer) error {
			if strings.HasPrefix(f.kind, "lighthouse") {
				return lighthouse.Redact(w, file, &m.Browser.Secrets)
			}
			_, err := io.Copy(w, file)
			return err
		})
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		kept = append(kept, farm.AuditArtifact{Kind: f.kind, ID: artifact.ID, SizeBytes: artifact.Bytes})
	}
	return kept, nil
}

// withoutPath drops the lease's path from a file error, since errors reach users.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("keeping the audit's files: %w", e.Err)
	}
	return err
}

// keepFilmstrip hands the changes of a run's screen to the farm, as one more of its files.
func (m *Measurer) keepFilmstrip(run *farm.AuditRun) error {
	file, err := m.Files.Create("filmstrip", "filmstrip.json", "application/json", func(w io.Writer) error {
		return json.NewEncoder(w).Encode(farm.Filmstrip{Format: farm.FilmstripFormat, Frames: run.Changes})
	})
	if err == nil {
		run.Report.Artifacts = append(run.Report.Artifacts, farm.AuditArtifact{Kind: "filmstrip", ID: file.ID, SizeBytes: file.Bytes})
	}
	return err
}

// filmed calls measure, and films the tab meanwhile if the run is to have a video.
func (r *run) filmed(ctx context.Context, measure func() (*farm.AuditRun, error)) (*farm.AuditRun, error) {
	if r.Video == nil {
		return measure()
	}
	filming, err := video.Start(ctx, r.tab.Session, r.Video, video.MaxBytes)
	if err != nil {
		return nil, err
	}
	result, err := measure()
	outcome, unwritten := filming.Stop()
	if outcome.Cut || !outcome.Playable {
		r.warn("The video ends early: it reached its limit of %d MiB, or Chrome gave no more of it.", video.MaxBytes>>20)
	}
	return result, cmp.Or(err, unwritten)
}
