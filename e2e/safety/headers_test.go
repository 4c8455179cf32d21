package safety

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

func TestHeadersReachThePagesOriginAndTheListedHostsOnly(t *testing.T) {
	f := ft.Up(t)
	for _, command := range []string{"audit", "sweep"} {
		listed, other := serve(t, nil), serve(t, nil)
		listedHost := strings.Replace(listed.URL, "http://127.0.0.1", "localhost", 1)
		own := serve(t, map[string]string{"/": fmt.Sprintf("<!doctype html><h1>Shop</h1><img src=http://%s/pixel><img src=%s/pixel>", listedHost, other.URL)})
		plan := filepath.Join(t.TempDir(), "plan.yaml")
		ft.Must(t, os.WriteFile(plan, fmt.Appendf(nil, "{urls: [%q], runs: 1, network: No Throttle, cpu_rate: 1}", own.URL), 0o600))
		args := map[string][]string{
			"audit": {"audit", own.URL, "--network", "No Throttle", "--cpu-rate", "1"},
			"sweep": {"sweep", plan, "--out", t.TempDir()},
		}[command]
		if r := f.CLI(append(args, "--header", "X-Gate: madeUpGate", "--header-hosts", listedHost)...); r.Code != 0 || !other.saw("/pixel") {
			t.Fatalf("%s: %+v", command, r)
		}
		if !own.saw("madeUpGate") || !listed.saw("madeUpGate") || other.saw("madeUpGate") {
			t.Errorf("%s sent the header to its page: %v, to the listed host: %v, to another port: %v",
				command, own.saw("madeUpGate"), listed.saw("madeUpGate"), other.saw("madeUpGate"))
		}
	}
}
