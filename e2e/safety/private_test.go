package safety

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"slowlane/farm"
	"slowlane/farm/sweep"
	ft "slowlane/internal/farmtest"
)

var shopPages = map[string]string{"/": "<!doctype html><h1>Shop</h1><a id=file href=/file.csv>Orders</a>", "/file.csv": "id,total"}

func TestAPrivateFarmsFilesAndLoginsOutliveIt(t *testing.T) {
	s, data := serve(t, shopPages), t.TempDir()
	env := []string{"XDG_DATA_HOME=" + data, "TMPDIR=" + ft.TempDir(t)}
	first, second := startAgent(t, env...), startAgent(t, env...)
	for line, code := range map[string]string{"hello": "-32700", `{"id": 7}`: "-32600"} {
		if reply := first.ask(line); !strings.Contains(reply, code) {
			t.Errorf("%s got %s", line, reply)
		}
	}
	var states []string
	for i, a := range []*agent{first, second} {
		a.call("interact", `{"steps": [{"action": "navigate", "value": %q}, {"action": "eval", "value": "document.cookie = 'user=n%d'"}]}`, s.URL, i)
		states = append(states, regexp.MustCompile(`state_\w{16}`).FindString(a.call("session", `{"action": "save_state"}`)))
	}
	first.call("interact", `{"steps": [{"action": "click", "target": "#file"}]}`)
	var download string
	ft.Eventually(t, func() error {
		if download = first.call("observe", `{"what": "downloads"}`); !strings.Contains(download, "completed") {
			return fmt.Errorf("the downloads are %s", download)
		}
		return nil
	})
	replies := download + "\n" + first.call("observe", `{"what": "har"}`) + "\n" + first.call("observe", `{"what": "pdf"}`) + "\n" + first.call("runPerformanceAudit", `{}`)
	replies += second.call("sweep", `{"action": "start", "urls": [%q], "runs": 1, "retries": 0, "networks": ["No Throttle"], "cpu_rates": [1]}`, s.URL)
	first.end()
	second.end()
	if strings.Contains(replies, "/v1/sweeps") || !strings.Contains(replies, "-results.json") {
		t.Errorf("the sweep's reports end with the farm:\n%s", replies)
	}

	var contents string
	for _, path := range regexp.MustCompile(regexp.QuoteMeta(data)+`[\w/.-]+`).FindAllString(replies, -1) {
		content, err := os.ReadFile(path)
		ft.Must(t, err)
		contents += string(content[:min(len(content), 100)])
	}
	for _, start := range []string{"id,total", `{"log":`, "%PDF", `{"traceEvents"`, "<html"} {
		if !strings.Contains(contents, start) || strings.Contains(replies, "/v1/artifacts") {
			t.Errorf("no file begins with %s, or a link is left:\n%s", start, replies)
		}
	}
	third := startAgent(t, env...)
	for i, id := range states {
		third.call("session", `{"action": "open", "url": %q, "state_id": %q}`, s.URL, id)
		if reply := third.call("interact", `{"steps": [{"action": "eval", "value": "document.cookie"}]}`); !strings.Contains(reply, fmt.Sprint("user=n", i)) {
			t.Errorf("login %d gave %s", i, reply)
		}
	}
}

func TestAnAgentOnARemoteFarmGetsALinkThatOpensOneFile(t *testing.T) {
	f := ft.Up(t)
	token, err := f.CreateToken(t.Context(), farm.TokenRequest{Owner: "checkout"})
	ft.Must(t, err)
	a := startAgent(t, "SLOWLANE_URL="+f.URL(), "SLOWLANE_TOKEN="+token.Secret)
	links := regexp.MustCompile(`http://\S+`)
	link, other := links.FindString(a.call("observe", `{"what": "har"}`)), links.FindString(a.call("observe", `{"what": "pdf"}`))
	want := func(status int, method, address string) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), method, address, nil)
		ft.Must(t, err)
		response, err := http.DefaultClient.Do(req)
		ft.Must(t, err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != status {
			t.Errorf("%s %s: %s %.200s", method, address, response.Status, body)
		}
	}
	_, permission, _ := strings.Cut(link, "?")
	otherFile, _, _ := strings.Cut(other, "?")
	want(200, "GET", link)
	want(401, "DELETE", link)
	want(401, "GET", otherFile+"?"+permission)
	want(401, "GET", f.URL()+"/v1/artifacts?"+permission)
	want(401, "GET", strings.Replace(link, token.ID, "admin", 1))
	f.Request("DELETE", "/v1/tokens/"+token.ID, "")
	want(401, "GET", link)
}

func TestAFarmInMemoryPromisesNothingThatItCannotKeep(t *testing.T) {
	chrome, err := exec.LookPath("chromium-headless-shell")
	ft.Must(t, err)
	withoutRedis := t.TempDir()
	for _, dir := range []string{"/usr/bin", "/bin"} {
		programs, _ := filepath.Glob(dir + "/*")
		for _, program := range programs {
			if !strings.HasSuffix(program, "-server") {
				_ = os.Symlink(program, filepath.Join(withoutRedis, filepath.Base(program))) // the first of a name counts
			}
		}
	}
	t.Setenv("PATH", withoutRedis)
	for _, c := range []struct {
		flags  []string
		status int
	}{{nil, http.StatusConflict}, {[]string{"--redis", "memory"}, http.StatusCreated}} {
		f := ft.Up(t, append(c.flags, "--chrome", chrome)...)
		for path, body := range map[string]string{"/v1/tokens": `{"owner": "checkout"}`, "/v1/states": `{"cookies": [], "origins": []}`} {
			response, reply := f.Request("POST", path, body)
			if response.StatusCode != c.status || c.flags == nil && !strings.Contains(reply, "--redis memory") {
				t.Errorf("with %v, %s gave %s", c.flags, path, reply)
			}
		}
		audit, err := f.StartAudit(t.Context(), farm.StartAuditRequest{URL: "http://127.0.0.1:1/", WaitS: new(0.0)})
		ft.Must(t, err)
		planned, err := f.StartSweep(t.Context(), sweep.Plan{URLs: []string{"http://127.0.0.1:1/"}, DryRun: true})
		if err != nil || !strings.Contains(audit.Retention, "until its process ends") || planned.Retention != audit.Retention {
			t.Errorf("an audit lasts %q and a sweep %q: %v", audit.Retention, planned.Retention, err)
		}
	}
}

func TestThePrivateRedisIsStartedAgainWithItsRecords(t *testing.T) {
	f := ft.Up(t)
	s := f.Lease(`{}`)
	servers := ft.Processes(f.Temp + "/slowlane-private-")
	if len(servers) != 1 {
		t.Fatalf("the farm's Redis is one of %v", servers)
	}
	for pid := range servers {
		ft.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	f.Process.Await("started again")
	ft.Eventually(t, func() error {
		_, err := f.Session(t.Context(), s.ID)
		return err
	})
	f.Lease(`{}`)
}

func TestTheNextStartClearsUpAfterAKilledFarm(t *testing.T) {
	temp := ft.TempDir(t)
	killed, living := startAgent(t, "TMPDIR="+temp), startAgent(t, "TMPDIR="+temp)
	killed.call("observe", `{"what": "tabs"}`)
	living.call("observe", `{"what": "tabs"}`)
	ft.Must(t, killed.cmd.Process.Kill())
	killed.end()
	next := startAgent(t, "TMPDIR="+temp)
	next.call("observe", `{"what": "tabs"}`)
	living.call("observe", `{"what": "tabs"}`)
	next.end()
	living.end()
	if left, _ := filepath.Glob(temp + "/*"); len(left) > 0 || len(ft.Processes(temp)) > 0 {
		t.Errorf("%v and %v are left", left, ft.Processes(temp))
	}
}
