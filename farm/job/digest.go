package job

import (
	"context"
	"encoding/json"
)

// Digest returns what a list shows of a job. A result may be megabytes, so once summarize says that the job has
// finished, its answer is kept beside the job and it is not asked again. The caller must be allowed to see the job.
func Digest[T any](ctx context.Context, m *Manager, id string, summarize func() (summary T, finished bool, err error)) (summary T, err error) {
	data, err := m.Store.JobDigest(ctx, id)
	if err != nil {
		return summary, err
	}
	if len(m.SealKeys) > 0 {
		data, _ = m.SealKeys.Unseal(id, data) // If there is none, or it has another key, it is made anew.
	}
	if json.Unmarshal(data, &summary) == nil {
		return summary, nil
	}
	summary, finished, err := summarize()
	if err != nil || !finished {
		return summary, err
	}
	if data, err = json.Marshal(summary); err == nil && len(m.SealKeys) > 0 {
		data, err = m.SealKeys.Seal(id, data)
	}
	if err == nil {
		_ = m.Store.KeepJobDigest(ctx, id, data) // or else it is made again
	}
	return summary, err
}
