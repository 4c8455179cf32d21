package connect

import (
	"encoding/json"
	"net/http"
	"strconv"

	"slowlane/farm"
)

// answer is a handler whose error is written as the farm writes its own.
type answer func(http.ResponseWriter, *http.Request) error

func (a answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := a(w, r); err != nil {
		e := farm.AsError(err)
		_ = writeJSON(w, e.Status, e) // an Error always encodes
	}
}

// writeJSON sends v in one piece: Chrome's own discovery reads no chunked answer.
func writeJSON(w http.ResponseWriter, status int, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(data) // the caller has gone
	return nil
}

// explain gives an error's code, message and hint as one line.
func explain(err error) string {
	e := farm.AsError(err)
	return e.Code + ": " + e.Message + ". " + e.Hint
}
