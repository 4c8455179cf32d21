package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/bench/internal/rig"
	"slowlane/farm/experiment"
)

// The real site is the Python manual, as Debian ships it.
const realRoot, realPage = "/usr/share/doc/python3.11/html", "/tutorial/introduction.html"

// realPairs is how often both copies are measured. Most of this page's time is layout, which varies much.
const realPairs = 30

// measureRealSite asks for a fix in one MCP call, applies the best one to a copy of the site's files, and measures that.
func (b *bench) measureRealSite(ctx context.Context) error {
	fixed := filepath.Join(b.Dir, "fixed")
	if out, err := exec.CommandContext(ctx, "cp", "-RL", realRoot, fixed).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	before, after := serveFiles(realRoot), serveFiles(fixed)
	defer before.Close()
	defer after.Close()
	began := time.Now()
	e, err := b.askOverMCP(ctx, before.URL+realPage)
	if err != nil {
		return err
	}
	took := time.Since(began)
	for _, trial := range e.Experiments {
		fmt.Fprintln(os.Stderr, trial.ID, trial.Includes, prediction(trial), trial.Pairs, trial.Reason)
	}
	if len(e.Experiments) == 0 || e.Experiments[0].Outcome != experiment.Improved {
		return errors.New("the experiment has found no gain")
	}
	best := e.Experiments[0]
	if err := b.apply(ctx, best, fixed); err != nil {
		return err
	}
	saved, err := b.saving(ctx, before.URL+realPage, after.URL+realPage, best.Metric, realPairs)
	if err != nil {
		return err
	}
	name := best.ID
	if len(best.Includes) > 0 {
		name = strings.Join(best.Includes, "`, `")
	}
	fmt.Println("| The call | The best patch | Metric | Before | Predicted saving | Really saved | Target: 10% or 50 ms |\n|--:|---|---|--:|--:|--:|---|")
	fmt.Printf("| %s | `%s` | %s | %s | %s | %s | %s |\n", took.Round(time.Second), name, strings.ToUpper(best.Metric), amount(best.Metric, *best.Control),
		prediction(best), amount(best.Metric, saved), rig.Verdict(isPredicted(best, saved)))
	return nil
}

func (b *bench) askOverMCP(ctx context.Context, page string) (e experiment.Experiment, err error) {
	session, err := sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil).
		Connect(ctx, &sdk.StreamableClientTransport{Endpoint: b.farm.URL + "/mcp", HTTPClient: b.farm.HTTP()}, nil)
	if err != nil {
		return e, err
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: "experiment", Arguments: map[string]any{"url": page, "wait_s": 1500}})
	if err != nil {
		return e, err
	}
	text := result.Content[0].(*sdk.TextContent).Text
	if result.IsError {
		return e, errors.New(text)
	}
	err = json.Unmarshal([]byte(text), &e)
	return e, err
}

// apply does what the docs tell a user to: it copies the new files, and runs patch.
func (b *bench) apply(ctx context.Context, trial experiment.Trial, root string) error {
	diff := []byte(trial.Patch)
	for _, file := range trial.Files {
		body, err := b.farm.Artifact(ctx, file.ArtifactID)
		if err != nil {
			return err
		}
		content, err := io.ReadAll(body)
		if err := errors.Join(err, body.Close()); err != nil {
			return err
		}
		if file.Path == experiment.DiffFile {
			diff = content
		} else if err := os.WriteFile(filepath.Join(root, file.Path), content, 0o600); err != nil {
			return err
		}
	}
	patch := exec.CommandContext(ctx, "patch", "-p1", "-d", root)
	patch.Stdin = bytes.NewReader(diff)
	if out, err := patch.CombinedOutput(); err != nil {
		return fmt.Errorf("patch: %w: %s", err, out)
	}
	return nil
}

// serveFiles serves a directory, with text compressed as on a real site.
func serveFiles(root string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, err := os.ReadFile(filepath.Join(root, path.Clean("/"+r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", mime.TypeByExtension(path.Ext(r.URL.Path)))
		if path.Ext(r.URL.Path) == ".png" {
			_, _ = w.Write(content)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		_, _ = packed.Write(content)
		_ = packed.Close()
	}))
}
