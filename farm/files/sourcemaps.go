package files

import (
	"context"
	"encoding/base64"
	"io"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
)

// CheckSourceMaps refuses artifacts that the caller cannot read, or that are too large together.
func (m *Manager) CheckSourceMaps(ctx context.Context, ids []string) error {
	return m.eachSourceMap(ctx, ids, func(farm.Artifact, io.Reader) error { return nil })
}

// SendSourceMaps gives a lease some artifacts as its source maps, since it cannot reach the store itself.
func (m *Manager) SendSourceMaps(ctx context.Context, lease agent.Ref, ids []string) error {
	hold := access.NewHold(ctx)
	defer hold.Release()
	var maps []farm.UploadFile
	err := m.eachSourceMap(ctx, ids, func(file farm.Artifact, content io.Reader) error {
		if err := hold.Add(base64.StdEncoding.EncodedLen(int(file.Bytes))); err != nil { // as if it had come in the body
			return err
		}
		data, err := io.ReadAll(content)
		maps = append(maps, farm.UploadFile{Name: file.Name, Base64: data})
		return err
	})
	if err == nil {
		_, err = agent.SupplyMaps.Call(ctx, lease, maps)
	}
	return err
}

func (m *Manager) eachSourceMap(ctx context.Context, ids []string, visit func(farm.Artifact, io.Reader) error) error {
	if err := farm.CheckSourceMaps(ids); err != nil {
		return err
	}
	room := int64(farm.MaxSourceMapBytes)
	for i, id := range ids {
		file, content, err := m.Open(ctx, id)
		if err != nil {
			return farm.At(err, "source_maps[%d]", i)
		}
		room -= file.Bytes
		if room >= 0 {
			err = visit(file, content)
		} else {
			err = farm.ErrSourceMapsTooLarge
		}
		_ = content.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
