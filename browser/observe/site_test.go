package observe

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/browser/chrome/chrometest"
)

var must = chrometest.Must

const binaryBody = "\x00\x01\xfe\xff"

func serve(t *testing.T) chrometest.Site {
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata/site")))
	mux.HandleFunc("/data", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "data for ", r.FormValue("from")) })
	mux.HandleFunc("/binary", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, binaryBody) })
	mux.HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "sid", Value: "cookie-secret", HttpOnly: true, Expires: time.Now().Add(time.Hour)})
		http.Redirect(w, r, "/data?from=login", http.StatusSeeOther)
	})
	mux.HandleFunc("/refused", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store") // so Chrome waits for the page to read it
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintln(w, "not for you")
	})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, r.FormValue("start"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	mux.HandleFunc("/web-vitals.js", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, "../../node_modules/web-vitals/dist/web-vitals.iife.js")
	})
	mux.HandleFunc("/attachment", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Disposition", `attachment; filename="report.csv"`)
		w.Header().Set("Content-Type", "text/csv")
		w.Header().Set("Content-Length", cmp.Or(r.FormValue("length"), "4"))
		fmt.Fprint(w, "a,b\n")
		if r.FormValue("length") != "" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = conn.Write(r.Context(), websocket.MessageText, []byte("hello"))
			_ = conn.Close(websocket.StatusNormalClosure, "")
		}
	})
	return chrometest.Serve(t, mux)
}

// eventually waits for what another of Chrome's processes will report.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
