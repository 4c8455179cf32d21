package browser

import (
	"encoding/json"
	"io"

	"slowlane/farm"
)

// keepFilmstrip hands the changes of a run's screen to the farm, as one more of its files.
func (a *Agent) keepFilmstrip(run *farm.AuditRun) error {
	file, err := a.files.Create("filmstrip", "filmstrip.json", "application/json", func(w io.Writer) error {
		return json.NewEncoder(w).Encode(farm.Filmstrip{Format: farm.FilmstripFormat, Frames: run.Changes})
	})
	if err == nil {
		run.Report.Artifacts = append(run.Report.Artifacts, farm.AuditArtifact{Kind: "filmstrip", ID: file.ID, SizeBytes: file.Bytes})
	}
	return err
}
