package replay

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"slowlane/farm"
)

func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAStoredHAROfOursOpens(t *testing.T) {
	r, _, err := ReadHAR(sample(t, "recording_v1.har"))
	if err != nil {
		t.Fatal(err)
	}
	if e := r.Entries[0]; e.StartMS != 250 || e.WaitMS != 120 || e.Protocol != HTTP2 || e.TLSVersion != 772 || e.Pauses[0] != (Pause{4, 40}) || len(e.Hints) != 1 || r.Unreachable[0] != "ads.example:443" {
		t.Errorf("it reads as %+v", e)
	}
}

func TestAHARFromDevTools(t *testing.T) {
	saved := sample(t, "devtools.har")
	for _, data := range [][]byte{saved, append([]byte("\ufeff\r\n"), bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n"))...)} {
		r, warnings, err := ReadHAR(data)
		if err != nil || len(r.Entries) != 4 || r.Page != shop+"/" || len(warnings) != 1 || !strings.Contains(warnings[0], "film.mp4") {
			t.Fatalf("it gave %+v, %q and %v", r, warnings, err)
		}
		page, script, ad, socket := r.Entries[0], r.Entries[1], r.Entries[2], r.Entries[3]
		if h := page.Header; h.Get("Content-Type") != "text/html; charset=utf-8" || h.Get("Content-Length") != "9" || len(h["Set-Cookie"]) != 2 || page.WaitMS != 180 {
			t.Errorf("the page is %+v", page)
		}
		if content, _ := script.Content(); script.Status != 200 || string(content) != "start()" || bytes.Equal(content, script.Body) || script.Protocol != HTTP2 {
			t.Errorf("the cached script is %+v", script)
		}
		if m := socket.Messages[0]; !ad.Failed || socket.URL != shop+"/live" || string(m.Data) != "hello" || m.AtMS < 249 || m.AtMS > 251 {
			t.Errorf("the rest is %+v and %+v", ad, socket)
		}
	}
}

func TestABadHARIsNamed(t *testing.T) {
	saved := sample(t, "devtools.har")
	for says, data := range map[string][]byte{
		"no bodies":       regexp.MustCompile(`, "text": "[^"]*"`).ReplaceAll(saved, nil),
		"truncated":       saved[:len(saved)/2],
		"is empty":        []byte(" \n"),
		"zip file":        []byte("PK\x03\x04"),
		"has no log":      []byte(`{"cookies": []}`),
		"not a HAR":       []byte("<html>"),
		"no HTML page":    []byte(`{"log": {"entries": []}}`),
		"is damaged":      bytes.Replace(saved, []byte(`"text": "start()"`), []byte(`"text": "!", "encoding": "base64"`), 1),
		"has format 2":    []byte(`{"log": {"_slowlane": {"v": 2}}}`),
		"at most 5000 re": []byte(`{"log": {"entries": [` + strings.Repeat("{},", 60_000) + `{}]}}`),
	} {
		if _, _, err := ReadHAR(data); err == nil || !strings.Contains(err.Error(), says) || farm.AsError(err).Hint == "" {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestAnExportHidesSecretsAndLeavesCodeAlone(t *testing.T) {
	const code = `const token=t,key="color";fetch("/a?token="+token)`
	of := func(kind string) http.Header { return http.Header{"Content-Type": {kind}} }
	r := &Recording{Page: shop + "/?access_token=Secret1inTheURL", Secrets: []string{"Secret2ofAHeader"}, Entries: []*Entry{
		{Method: "GET", URL: shop + "/?access_token=Secret1inTheURL", Status: 200, RequestHeader: http.Header{"Cookie": {"sid=Secret3ofACookie"}},
			Header: http.Header{"Content-Type": {"text/html"}, "Set-Cookie": {"next=Secret4; Path=/"}, "Access-Control-Allow-Credentials": {"true"}},
			Body:   []byte(`<meta name="csrf-token" content="Secret5"><script>` + code + `;state={"accessToken":"Secret6inThePage"};echo("Secret2ofAHeader","Secret3ofACookie")</script>`)},
		{Method: "POST", URL: shop + "/login", RequestHeader: of("application/x-www-form-urlencoded"), Posted: []byte("user=ann&password=Secret7"),
			Status: 200, Header: of("application/json"), Body: []byte(`{"name":"Ann","refresh_token":"Secret8"}`)},
		{Method: "GET", URL: shop + "/app.js", RequestHeader: http.Header{"Authorization": {"Bearer Secret9asBearer"}}, Status: 200, Header: of("text/javascript"), Body: []byte(code)},
		{Method: "GET", URL: shop + "/live", Status: 101, Messages: []Message{{Sent: true, Data: []byte(`{"token":"Secret0"}`)}}},
	}}
	var hidden, whole bytes.Buffer
	if r.WriteHAR(&hidden, false) != nil || r.WriteHAR(&whole, true) != nil {
		t.Fatal("it was not written")
	}
	secret := regexp.MustCompile(`Secret\d`)
	if left := secret.FindAllString(hidden.String(), -1); left != nil || len(secret.FindAllString(whole.String(), -1)) < 10 {
		t.Errorf("%v are left in %s", left, &hidden)
	}
	again, _, err := ReadHAR(hidden.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	p := NewPlayer(again)
	if page := ask(p, "GET /?access_token=Other"); !strings.Contains(page, code) || ask(p, "GET /app.js") != code || !strings.Contains(ask(p, "POST /login user=ann&password=x"), "Ann") {
		t.Errorf("what is left does not replay: %s, %+v", page, p.Report())
	}
}

type endless struct{}

func (endless) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(bytes.NewReader(make([]byte, MaxBytes+1)))}, nil
}

func TestARecordingAboveItsLimitIsRefusedAndThePageIsServed(t *testing.T) {
	recorder := NewRecorder(shop)
	resp, err := recorder.Through(endless{}, 0).RoundTrip(requestOf("GET /big"))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	n, _ := io.Copy(io.Discard, resp.Body)
	if _, err := recorder.Take(); !farm.HasCode(err, farm.CodeRecordingTooLarge) || n != MaxBytes+1 {
		t.Errorf("%d bytes passed, and it gave %v", n, err)
	}
}

func FuzzReadHAR(f *testing.F) {
	f.Add(sample(f, "devtools.har"))
	f.Add(sample(f, "recording_v1.har"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, _, err := ReadHAR(data)
		if err != nil {
			if farm.AsError(err).Hint == "" {
				t.Errorf("%v has no hint", err)
			}
			return
		}
		NewPlayer(r)
		var out bytes.Buffer
		if r.WriteHAR(&out, true) != nil { // as for a year that JSON cannot write
			return
		}
		if again, _, err := ReadHAR(out.Bytes()); err != nil || len(again.Entries) > len(r.Entries) {
			t.Errorf("its export gave %v", err)
		}
	})
}

func TestAPageThatAnExportsMaskBreaksIsBroken(t *testing.T) {
	r := playerOf("GET /", "GET /app.js").recording
	r.Secrets, r.Uncaught = []string{"Hush1234Hush1234"}, 1
	r.Entries[0].Header = http.Header{"Content-Type": {"text/html"}}
	r.Entries[1].Header, r.Entries[1].Body = http.Header{"Content-Type": {"text/javascript"}}, []byte(`check("Hush1234Hush1234")`)
	for withSecrets, want := range map[bool]int{false: 1, true: 0} {
		var har bytes.Buffer
		if err := r.WriteHAR(&har, withSecrets); err != nil {
			t.Fatal(err)
		}
		read, _, err := ReadHAR(har.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		p := NewPlayer(read)
		ask(p, "GET /")
		ask(p, "GET /app.js")
		if report := p.Report(); report.Masked != want || len(read.MaskProblems(report, 2)) != want || len(read.MaskProblems(report, 1)) != 0 {
			t.Errorf("with secrets %t it gave %+v and %v", withSecrets, report, read.MaskProblems(report, 2))
		}
	}
}
