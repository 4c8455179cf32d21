package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// teamEnv makes the command line use a farm with a new token of a team.
func teamEnv(t *testing.T, f *ft.Farm, req farm.TokenRequest) []string {
	req.Owner = "team"
	return []string{"SLOWLANE_URL=" + f.URL(), "SLOWLANE_TOKEN=" + mustGet(f.CreateToken(t.Context(), req))(t).Secret}
}

// connectWith runs a command under slowlane connect, with the latency that clients/connect/checks.js expects.
// Its sessions reach site through the tunnel, and are labelled with the test's name.
func connectWith(t *testing.T, team []string, site string, command ...string) ft.Result {
	temp := ft.TempDir(t)
	env := slices.Concat(team, []string{"SITE=" + site, "TMPDIR=" + temp, "PLAYWRIGHT_BROWSERS_PATH=" + temp, "npm_config_offline=true", "npm_config_update_notifier=false"})
	tunnel := mustGet(url.Parse(site))(t).Port()
	args := []string{"connect", "--port", "0", "--custom-network=-1,-1,400", "--tunnel", tunnel, "--label", "test=" + t.Name(), "--"}
	return ft.Run(t, env, ft.Binary(), append(args, command...)...)
}

func wantExit(t *testing.T, r ft.Result, code int, says string) {
	t.Helper()
	if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, says) {
		t.Fatalf("it exited with %d; want %d and %q:\n%.6000s\n%s", r.Code, code, says, r.Stdout, r.Stderr)
	}
}

// wantReleased checks how many sessions this test has had under connectWith, and that each was released.
func wantReleased(t *testing.T, f *ft.Farm, count int) {
	t.Helper()
	var reasons []string
	for _, s := range mustGet(f.Sessions(t.Context(), farm.ListRequest{State: "all"}))(t).Sessions {
		if s.Labels["test"] == t.Name() {
			reasons = append(reasons, s.EndReason)
		}
	}
	if !slices.Equal(reasons, slices.Repeat([]string{farm.EndReleased}, count)) {
		t.Errorf("the sessions ended as %q; want %d released", reasons, count)
	}
}

func playwrightTest(t *testing.T, args ...string) []string {
	return append([]string{"npx", "playwright", "test", "--config", "clients/connect/suite", "--output", ft.TempDir(t), "--timeout", "120000"}, args...)
}

// checkConnectedClients has unmodified clients use a farm through slowlane connect. team is the environment of a
// token with the emulation grant, and site serves leaseSite.
func checkConnectedClients(t *testing.T, f *ft.Farm, team []string, site string) {
	for script, sessions := range map[string]int{"remote-interface": 1, "selenium": 1, "devtools-mcp": 1, "puppeteer": 2} {
		t.Run(script, func(t *testing.T) {
			wantExit(t, connectWith(t, team, site, "node", "clients/connect/"+script+".js"), 0, "")
			wantReleased(t, f, sessions)
		})
	}
	t.Run("lighthouse", func(t *testing.T) {
		r := connectWith(t, team, site, "sh", "-c", `node ../node_modules/lighthouse/cli/index.js "$SITE/page.html" --port "$SLOWLANE_CDP_PORT" `+
			`--only-audits network-requests --output json --quiet --no-enable-error-reporting --disable-full-page-screenshot`)
		wantExit(t, r, 0, "")
		type request struct{ NetworkRequestTime, NetworkEndTime float64 }
		var report struct {
			Audits map[string]struct{ Details struct{ Items []request } }
		}
		ft.Must(t, json.Unmarshal([]byte(r.Stdout), &report))
		if seen := report.Audits["network-requests"].Details.Items; len(seen) == 0 || seen[0].NetworkEndTime-seen[0].NetworkRequestTime < 350 {
			t.Errorf("Lighthouse saw %+v", seen)
		}
		wantReleased(t, f, 1)
	})
	t.Run("playwright test", func(t *testing.T) {
		r := connectWith(t, team, site, playwrightTest(t, "--workers", "2", "--retries", "1")...)
		wantExit(t, r, 0, "2 passed")
		wantExit(t, r, 0, "1 flaky")
		wantReleased(t, f, 3) // two workers, and the one that replaces the failed one
	})
}

func TestConnectsHub(t *testing.T) {
	f, site := ft.Up(t, "--slots", "1"), serveLeaseSite(t)
	t.Run("workers wait for a slot", func(t *testing.T) {
		holder := f.Lease(`{}`)
		args := append([]string{"connect", "--port", "0", "--custom-network=-1,-1,400", "--label", "test=" + t.Name(), "--"},
			playwrightTest(t, "files", "--workers", "2", "--fully-parallel")...)
		p := ft.Start(t, append(f.Env(), "SITE="+site, "TMPDIR="+ft.TempDir(t), "npm_config_offline=true"), ft.Binary(), args...)
		p.Await(`is queued at 2, waiting for \w+`)
		mustGet(f.Release(t.Context(), holder.ID))(t)
		p.Await("2 passed")
		p.Wait()
		wantReleased(t, f, 2)
	})
	t.Run("Firefox and WebKit fail", func(t *testing.T) {
		r := connectWith(t, f.Env(), site, playwrightTest(t, "throttle", "--browser", "firefox")...)
		wantExit(t, r, 1, "only supported by Chromium")
		wantExit(t, r, 1, "nothing that it did was throttled")
		wantExit(t, connectWith(t, f.Env(), site, playwrightTest(t, "throttle", "--browser", "webkit")...), 1, "only supported by Chromium")
		wantReleased(t, f, 0)
	})
	t.Run("a rule that never matched is named", func(t *testing.T) {
		wantExit(t, f.CLI("connect", "--port", "0", "--rules", "{match: /typo, block: true}", "--", "node", "-e", "fetch(`${process.env.SLOWLANE_CDP_URL}/json`)"), 0, "(block /typo) never matched")
	})
	t.Run("Selenium may start its own driver", func(t *testing.T) {
		wantExit(t, connectWith(t, f.Env(), site, "env", "-u", "SELENIUM_REMOTE_URL", "node", "clients/connect/selenium.js"), 0, "")
		wantReleased(t, f, 1)
	})
	t.Run("Selenium gets no Chrome of this machine", func(t *testing.T) {
		wantExit(t, connectWith(t, f.Env(), site, "node", "-e", `new (require("selenium-webdriver").Builder)().forBrowser("chrome").build()`), 1, "debuggerAddress: 127.0.0.1:")
		wantReleased(t, f, 0)
	})
}

func TestConnectStartsAPrivateFarm(t *testing.T) {
	temp := ft.TempDir(t)
	env := []string{"SITE=" + serveLeaseSite(t), "TMPDIR=" + temp}
	wantExit(t, ft.Run(t, env, ft.Binary(), "connect", "--port", "0", "--chrome", "chromium", "--custom-network=-1,-1,400",
		"--", "node", "clients/connect/remote-interface.js"), 0, "")
	ft.Eventually(t, func() error {
		if files, _ := os.ReadDir(temp); len(files)+len(ft.Processes(temp+"/")) > 0 {
			return fmt.Errorf("it left %v and %v", files, ft.Processes(temp+"/"))
		}
		return nil
	})
}
