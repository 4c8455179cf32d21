package safety

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	ft "slowlane/internal/farmtest"
)

// leakyPages put a secret that begins with madeUp in every place where a page can. Their source spells none out.
var leakyPages = map[string]string{
	"/": `<!doctype html><h1>Shop</h1><img src="/pixel" width=9 height=9>
		<form action=/sent target=_blank><input type=password name=p id=p></form><script src=/app.js></script>`,
	"/app.js": `const secret = (name) => "made" + "Up" + name;
		const post = (path, body, headers) => fetch(location.origin + path, {method: "POST", body, headers}).then((r) => r.text());
		post("/oauth?access_token=" + secret("Query"), JSON.stringify({refresh_token: secret("JSON"), pin: secret("Pin")}), {"x-auth": secret("Header")});
		post("/form", new URLSearchParams({"user[password]": secret("Form")}));
		const parts = new FormData(); parts.set("otp", secret("Part")); post("/parts", parts);
		post("/me", "", {authorization: "Bearer " + secret("Reused1")}); localStorage.at = secret("Reused1"); console.log("got", secret("Reused1"));
		new WebSocket("ws://" + location.host + "/socket", ["v1", secret("Reused1")]);
		localStorage.authToken = secret("Stored");
		console.log({token: secret("Logged")}, location.href);
		document.head.append(Object.assign(document.createElement("script"), {src: "/fails.js?api_key=" + secret("Stack")}));
		addEventListener("input", (e) => { console.error("typed " + e.target.value); post("/keys/" + e.target.value, "v=" + e.target.value); });
		history.replaceState(0, "", location.search + "#id_token=" + secret("Fragment"));`,
	"/fails.js": `for (const end = Date.now() + 80; Date.now() < end;); throw new Error("at " + document.URL)`,
	"/oauth":    `{"access_token": "madeUpReply"}`,
}

func TestNoPlantedSecretIsInAnyReplyFileOrLog(t *testing.T) {
	f, s := ft.Up(t, "--log-level", "debug", "--lighthouse", filepath.Join(ft.Root(), "node_modules", "lighthouse")), serve(t, leakyPages)
	leak := regexp.MustCompile(`(?is).{0,100}(madeUp|` + base64.RawStdEncoding.EncodeToString([]byte("ann:madeU")) + `).{0,30}`)
	search := func(where, text string) string {
		t.Helper()
		if found := leak.FindString(text); found != "" {
			t.Errorf("%s has a secret: %q", where, found)
		}
		return text
	}
	call := func(status int, method, path, body string, headers ...string) string {
		t.Helper()
		response, reply := f.Request(method, path, body, headers...)
		if response.StatusCode != status {
			t.Fatalf("%s %s: %s", method, path, reply)
		}
		return search(method+" "+path, reply)
	}
	plain := s.URL + "/?preview_token=madeUpGiven"
	page := strings.Replace(plain, "://", "://ann:madeUpInURL@", 1)

	session := f.Lease(fmt.Sprintf(`{"url": %q}`, page))
	at := "/v1/sessions/" + session.ID
	s.await(t, "madeUpStack")
	call(200, "POST", at+"/steps", fmt.Sprintf(`{"steps": [{"action": "navigate", "value": %q}, {"action": "fill", "target": "#p", "value": "madeUpTyped"}]}`, page), "Idempotency-Key", "k")
	s.await(t, "v=madeUpTyped")
	f.Request("POST", at+"/steps", `{"steps": [{"action": "eval", "value": "p.type = 'text'"}, {"action": "fill", "target": "#p", "value": "madeUpShown"},
		{"action": "eval", "value": "p.type = 'password'"}]}`)
	s.await(t, "v=madeUpShown")
	call(400, "POST", at+"/steps", fmt.Sprintf(`{"steps": [{"action": "navigate", "value": "%s/?preview_token=redacted"}]}`, s.URL))
	for _, what := range []string{"snapshot", "tabs", "logs", "errors", "network_waterfall", "vitals", "performance", "storage", "actions",
		"har?bodies=true", "network_body?query=oauth", "network_waterfall?target=oauth"} {
		call(200, "GET", at+"/observe/"+what, "")
	}
	if guess := call(200, "GET", at+"/observe/network_waterfall?query=access_token%3Dm", ""); strings.Contains(guess, "oauth") {
		t.Errorf("a query tells of a secret: %s", guess)
	}
	for what, want := range map[string]string{"logs": "madeUpLogged", "storage": "madeUpStored", "network_waterfall": "madeUpQuery", "tabs": "madeUpFragment"} {
		if _, reply := f.Request("GET", at+"/observe/"+what+"?secrets=true", ""); !strings.Contains(reply, want) {
			t.Errorf("the owner's %s lack %s: %s", what, want, reply)
		}
		_, key, _ := strings.Cut(session.ViewURL, "key=")
		call(403, "GET", at+"/observe/"+what+"?secrets=true", "", "Authorization", "", "Slowlane-Key", key)
	}
	call(201, "POST", at+"/forks", `{"branches": [{"steps": [{"action": "fill", "target": "#p", "value": "madeUpForked"}]}]}`)
	// A keyed reply is kept in Redis, with whatever was asked for.
	if _, reply := f.Request("POST", at+"/steps", `{"steps": [{"action": "eval", "value": "localStorage.authToken"}]}`, "Idempotency-Key", "e"); !strings.Contains(reply, "madeUpStored") {
		t.Errorf("a script's value is %s", reply)
	}
	call(200, "POST", "/v1/audits", fmt.Sprintf(`{"session_id": %q, "runs": 2, "wait_s": 110}`, session.ID))
	call(200, "DELETE", at, "")

	const fast = `"network": "No Throttle", "cpu_rate": 1, "headers": {"Authorization": "Bearer madeUpBearer", "X-Gate": "madeUpGate"}`
	for _, engine := range []string{"native", "lighthouse"} {
		call(200, "POST", "/v1/audits", fmt.Sprintf(`{"url": %q, "engine": %q, "wait_s": 110, %s}`, page, engine, fast))
	}
	call(422, "POST", "/v1/audits", `{"url": "http://ann:madeUpInURL@127.0.0.1:1/?token=madeUpDead", "wait_s": 110}`)
	call(400, "POST", "/v1/audits", `{"url": "htp://ann:madeUp/Typo@127.0.0.1/"}`)
	plan := filepath.Join(t.TempDir(), "plan.json")
	ft.Must(t, os.WriteFile(plan, fmt.Appendf(nil, `{"urls": ["%s1", "%[1]s2"], "runs": 1, "retries": 0, "expect": {"text": "Shop"}, %s}`, plain, fast), 0o600))
	if r := f.CLI("sweep", plan, "--out", filepath.Join(f.DataDir, "out")); r.Code != 0 || !strings.Contains(search("the sweep", r.Stdout+r.Stderr), "2 cells") {
		t.Errorf("the sweep: %+v", r)
	}
	for _, sent := range []string{"madeUpGiven1", "madeUpGiven2", "madeUpBearer", "madeUpGate"} {
		if !s.saw(sent) {
			t.Errorf("the site was not sent %s", sent)
		}
	}
	if s.saw("redacted") {
		t.Error("the site was sent a redacted address")
	}
	// Here the headers are the request's only secret.
	call(422, "POST", "/v1/audits", fmt.Sprintf(`{"url": "%s/oauth", "wait_s": 110, %s}`, s.URL, fast))
	for _, list := range []string{"/v1/sessions?state=all", "/v1/audits", "/v1/sweeps", "/v1/artifacts", "/v1/activity", "/v1/health"} {
		call(http.StatusOK, "GET", list, "")
	}

	f.Process.Stop()
	search("the log", f.Process.Output())
	var searched string
	ft.Must(t, filepath.WalkDir(f.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), "madeU") || strings.Contains(string(content), "YW5uOm1h") {
			search(path, string(content))
		}
		searched += path + string(content[:min(len(content), 1000)])
		return err
	}))
	for _, kind := range []string{".aof", "trace.json", "network.har", "session.har", "report.html", "lighthouse.html", "results.json"} {
		if !strings.Contains(searched, kind) {
			t.Errorf("no %s was searched", kind)
		}
	}
}

func TestWrongTokensAreLimitedAndTheRightOneStillWorks(t *testing.T) {
	f := ft.API(t)
	statuses := map[int]int{}
	for i := 0; i < 5000 && statuses[http.StatusTooManyRequests] < 3; i++ {
		response, _ := f.Request("GET", "/v1/presets", "", "Authorization", fmt.Sprint("Bearer guess", i))
		statuses[response.StatusCode]++
	}
	if statuses[http.StatusUnauthorized] < 10 || statuses[http.StatusTooManyRequests] == 0 {
		t.Errorf("guesses got %v", statuses)
	}
	if response, reply := f.Request("GET", "/v1/presets", ""); response.StatusCode != http.StatusOK {
		t.Errorf("the admin got %s", reply)
	}
}

func TestConnectionsWithoutATokenMakeRoom(t *testing.T) {
	f := ft.API(t)
	dial := func(request string) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(f.URL(), "http://"))
		ft.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		ft.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		ft.Must(t, exchange(conn, request))
		return conn
	}
	const stranger, admin = "GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n", "GET /v1/whoami HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer " + ft.Token + "\r\n\r\n"
	known, oldest := dial(admin), dial(stranger)
	for range 1100 {
		dial(stranger)
	}
	if exchange(oldest, stranger) == nil {
		t.Error("the oldest connection without a token is still served")
	}
	ft.Must(t, exchange(known, admin))
}

func exchange(conn net.Conn, request string) error {
	_, _ = io.WriteString(conn, request) // a failure shows in the read
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err == nil {
		err = response.Body.Close()
	}
	return err
}

func TestAnEmptySecretKeyIsRefused(t *testing.T) {
	dir := t.TempDir()
	ft.Must(t, os.WriteFile(filepath.Join(dir, "secret-key"), nil, 0o600))
	if r := ft.Run(t, nil, ft.Binary(), "up", "--data-dir", dir, "--listen", "127.0.0.1:0"); r.Code != 2 || !strings.Contains(r.Stderr, "secret-key is empty") {
		t.Errorf("got %+v", r)
	}
}

func TestASecretKeyThatCannotBeWrittenLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	// As on a full disk, a file can be made but takes no byte.
	r := ft.Run(t, nil, "sh", "-c", `ulimit -f 0; exec "$@"`, "sh", ft.Binary(), "up", "--data-dir", dir, "--listen", "127.0.0.1:0")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 || r.Code != 2 || !strings.Contains(r.Stderr, "file too large") {
		t.Errorf("%v is left (%v), after %+v", left, err, r)
	}
}
