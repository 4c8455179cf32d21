package monitor

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"slowlane/farm"
)

// PointFormat is the version of a point's stored form.
const PointFormat = 1

// packed is a point with its numbers in columns, one for each metric. They deflate to half the size of rows.
type packed struct {
	Format int `json:"v"`
	Point
	Medians columns `json:"medians"`
	Spreads columns `json:"spreads"`
}

// columns has a value, or null, for each cell.
type columns map[string][]*float64

func (c columns) put(cell, cells int, values map[string]float64) {
	for id, v := range values {
		if c[id] == nil {
			c[id] = make([]*float64, cells)
		}
		c[id][cell] = &v
	}
}

func (c columns) row(cell int) map[string]float64 {
	values := make(map[string]float64, len(c))
	for id, column := range c {
		if cell < len(column) && column[cell] != nil {
			values[id] = *column[cell]
		}
	}
	return values
}

// Pack gives a point's stored form: deflated JSON.
func (p Point) Pack() ([]byte, error) {
	stored := packed{PointFormat, p, columns{}, columns{}}
	stored.Cells = slices.Clone(p.Cells)
	for i := range stored.Cells {
		c := &stored.Cells[i]
		stored.Medians.put(i, len(p.Cells), c.Medians)
		stored.Spreads.put(i, len(p.Cells), c.Spreads)
		c.Medians, c.Spreads = nil, nil
	}
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.BestCompression) // a valid level
	if err := json.NewEncoder(w).Encode(stored); err != nil {
		return nil, err
	}
	err := w.Close()
	return out.Bytes(), err
}

// Unpack reverses Pack.
func Unpack(data []byte) (Point, error) {
	var stored packed
	if err := json.NewDecoder(flate.NewReader(bytes.NewReader(data))).Decode(&stored); err != nil {
		return Point{}, fmt.Errorf("a stored point is damaged: %w", err)
	}
	if stored.Format > PointFormat {
		return Point{}, farm.Errorf(http.StatusServiceUnavailable, farm.CodeNewerFormat, "this point has format %d, and this release reads up to %d", stored.Format, PointFormat).
			WithHint("Upgrade this API.")
	}
	for i := range stored.Cells {
		stored.Cells[i].Medians, stored.Cells[i].Spreads = stored.Medians.row(i), stored.Spreads.row(i)
	}
	return stored.Point, nil
}
