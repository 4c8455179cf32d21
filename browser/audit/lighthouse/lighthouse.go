// Package lighthouse is the audit engine that runs the real Lighthouse, 12 or 13, in a tab of the leased
// browser and turns its result into Slowlane's report. Lighthouse's own throttling and emulation are
// off, so the page loads under the lease's conditions.
package lighthouse

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/target"

	"slowlane/farm"
)

// The files that a run writes.
const (
	JSONFile  = "lighthouse.json"
	HTMLFile  = "lighthouse.html"
	TraceFile = "lighthouse-trace.json"
)

const (
	defaultTimeout = 45 * time.Second
	// Overhead bounds what a run takes beyond the load: starting Node, gathering and computing.
	Overhead = 120 * time.Second
	heapMB   = 2048
)

//go:embed run.js
var script string

// Options describe one run.
type Options struct {
	// Endpoint is a WebSocket URL of the browser.
	Endpoint string
	// TargetID is the tab to load the page in. Its cookies, cache and headers are used as they are.
	TargetID target.ID
	URL      string
	// Desktop picks the desktop scoring curves. It does not change the screen.
	Desktop bool
	// AnyStatus measures a document whose status is 400 or more, too.
	AnyStatus bool
	// Relayed, if set, says by URL how many bytes service workers fetched for the page. Lighthouse counts none.
	Relayed func() map[string]float64
	// Timeout bounds the load. The default is 45 s.
	Timeout time.Duration
	// Dir receives JSONFile, HTMLFile and TraceFile. The trace is as Chrome wrote it.
	Dir string
}

// Run measures one load and returns its finished report. The caller adds the metadata that it alone
// knows: device, cache, browser, conditions and fidelity. A page that did not load gives a *LoadError.
// Node has exited when Run returns, and a failed run leaves no files.
func (in *Install) Run(ctx context.Context, o Options) (run *farm.AuditRun, err error) {
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return nil, err
	}
	files := map[string]string{"json": filepath.Join(o.Dir, JSONFile), "html": filepath.Join(o.Dir, HTMLFile), "trace": filepath.Join(o.Dir, TraceFile)}
	defer func() {
		if err != nil {
			for _, path := range files {
				_ = os.Remove(path) // it may never have been written
			}
		}
	}()
	seen, err := in.exec(ctx, o, map[string]any{
		"root": in.root, "endpoint": o.Endpoint, "target_id": o.TargetID, "url": o.URL,
		"form_factor": o.formFactor(), "timeout_ms": o.Timeout.Milliseconds(), "any_status": o.AnyStatus, "files": files,
	})
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(files["json"])
	if err != nil {
		return nil, in.failure(o, err.Error())
	}
	r := result{observed: seen}
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, in.failure(o, "its result cannot be read: "+err.Error())
	}
	if err := r.loadError(); err != nil {
		return nil, err
	}
	if o.Relayed != nil {
		r.addRelayed(o.Relayed())
	}
	return r.run(o.formFactor()), nil
}

func (o Options) formFactor() string {
	if o.Desktop {
		return "desktop"
	}
	return "mobile"
}

// exec runs the script. The job goes by stdin, as a command line would show the endpoint's key to all.
func (in *Install) exec(ctx context.Context, o Options, job any) (seen observed, err error) {
	limited, cancel := context.WithTimeout(ctx, o.Timeout+Overhead)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(limited, in.node, fmt.Sprintf("--max-old-space-size=%d", heapMB), "--input-type=module", "--eval", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = o.Dir, &stdout, &stderr, time.Second
	// Node gets none of the farm's secrets; PATH and HOME are for version managers' shims.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "TMPDIR=" + o.Dir, "NODE_DISABLE_COMPILE_CACHE=1"}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return seen, in.failure(o, err.Error())
	}
	err = errors.Join(json.NewEncoder(stdin).Encode(job), cmd.Wait())
	switch {
	case ctx.Err() != nil:
		return seen, context.Cause(ctx)
	case limited.Err() != nil:
		return seen, in.failure(o, fmt.Sprintf("it did not finish in %s", o.Timeout+Overhead))
	case err != nil:
		return seen, in.failure(o, cmp.Or(errorLine(stderr.String()), err.Error()))
	}
	if err := json.Unmarshal(stdout.Bytes(), &seen); err != nil {
		return seen, in.failure(o, "its answer cannot be read: "+err.Error())
	}
	switch {
	case seen.Hung:
		return seen, &LoadError{Code: "PAGE_HUNG", URL: o.URL, message: "the page stopped responding"}
	case seen.Error != "":
		return seen, in.failure(o, seen.Error)
	}
	return seen, nil
}

// errorLine picks the line that says why Node died.
func errorLine(stderr string) string {
	for line := range strings.Lines(stderr) {
		if strings.Contains(line, "Error:") || strings.Contains(line, "FATAL") {
			return line
		}
	}
	return ""
}

// failure words a fault of Lighthouse itself, without this machine's paths or the endpoint's key.
func (in *Install) failure(o Options, cause string) error {
	cause, _, _ = strings.Cut(strings.TrimSpace(cause), "\n")
	cause = strings.NewReplacer(o.Endpoint, "the browser", in.root, "lighthouse", filepath.Dir(in.root), "node_modules", in.node, "node", o.Dir, ".").Replace(cause)
	return farm.Errorf(http.StatusBadGateway, farm.CodeLighthouseFailed, "Lighthouse %s failed: %.300s", in.Version, cause).
		WithHint("Try again, or use the native engine.")
}
