package hands

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// playScript plays a video in Chrome, and names the colours that its middle takes, in order.
const playScript = `async () => {
	const video = Object.assign(document.createElement("video"), {src: "data:video/mp4;base64,%s"});
	const pen = new OffscreenCanvas(1, 1).getContext("2d"), colours = [];
	const look = () => {
		pen.drawImage(video, video.videoWidth / 2, video.videoHeight / 2, 1, 1, 0, 0, 1, 1);
		const [r, g, b] = pen.getImageData(0, 0, 1, 1).data, colour = g > 100 ? "" : r > 200 ? "red" : b > 200 ? "blue" : "";
		if (colour && colour !== colours.at(-1)) colours.push(colour);
	};
	await new Promise((done, fail) => Object.assign(video, {onloadeddata: done, onerror: () => fail(video.error.message)}));
	for (let at = 0; at < video.duration + 0.05; at += 0.05) {
		await new Promise((done) => Object.assign(video, {onseeked: done, currentTime: at}));
		look();
	}
	return colours.join();
}`

func (l lab) wantVideo(t *testing.T, artifactID, colours string) {
	t.Helper()
	file := get(l.Artifact(t.Context(), artifactID))(t)
	defer file.Close()
	script := fmt.Sprintf(playScript, base64.StdEncoding.EncodeToString(get(io.ReadAll(file))(t)))
	play := farm.Step{Action: farm.ActionEval, Value: farm.StepValue(script), TimeoutMs: 100_000}
	if got := l.steps(t, l.open(t, "/", ""), play).Results[0].Value; got != colours {
		t.Errorf("the video shows %v, not %s", got, colours)
	}
}

func testVideos(t *testing.T, l lab) {
	pause := farm.Step{Action: farm.ActionWait, Value: "700"}
	turnBlue := []farm.Step{pause, {Action: farm.ActionClick, Target: "button"}, pause}
	filesOf := func(t *testing.T, id string) []farm.Artifact {
		return get(l.Artifacts(t.Context(), farm.ListArtifactsRequest{SessionID: id}))(t).Artifacts
	}
	t.Run("of each tab, when the session is released", func(t *testing.T) {
		id := l.open(t, "/paint", `, "video": true`)
		l.steps(t, id, slices.Concat([]farm.Step{{Action: farm.ActionTabNew, Value: farm.StepValue(l.site + "/paint")}, pause, {Action: farm.ActionTabClose}}, turnBlue)...)
		get(l.Release(t.Context(), id))(t)
		files := filesOf(t, id)
		if len(files) != 2 || files[0].Name != "tab-1.mp4" || files[0].Kind != "video" || files[0].ContentType != "video/mp4" {
			t.Fatalf("the files are %v", files)
		}
		l.wantVideo(t, files[0].ID, "red,blue")
		l.wantVideo(t, files[1].ID, "red")
	})
	t.Run("when it idles", func(t *testing.T) {
		id := l.open(t, "/paint", `, "video": true, "idle_s": 3`)
		l.AwaitState(id, farm.StateEnded)
		if files := filesOf(t, id); len(files) != 1 {
			t.Fatalf("the files are %v", files)
		}
		l.wantVideo(t, filesOf(t, id)[0].ID, "red")
	})
	t.Run("of an audit", func(t *testing.T) {
		dir := ft.TempDir(t)
		r := l.CLI("audit", l.site+"/paint", "--video", "--out", dir, "--network", "No Throttle", "--cpu-rate", "1", "--steps", "{action: click, target: button}")
		file, err := os.Open(dir + "/video.mp4")
		if err != nil {
			t.Fatalf("%v after %+v", err, r)
		}
		defer file.Close()
		l.wantVideo(t, get(l.Upload(t.Context(), farm.UploadRequest{Name: "video.mp4"}, "video/mp4", file))(t).ID, "red,blue")
	})
}

func testLinks(t *testing.T, l lab) {
	id := l.open(t, "/paint", "")
	call := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "observe", "arguments": {"what": "pdf", "session_id": %q}}}`, id)
	for version, links := range map[string]int{"2025-03-26": 0, "2025-06-18": 1} {
		_, body := l.Request(http.MethodPost, "/mcp", call, "Content-Type", "application/json", "Accept", "application/json, text/event-stream", "MCP-Protocol-Version", version)
		if strings.Count(body, `"resource_link"`) != links || !strings.Contains(body, "page.pdf") {
			t.Errorf("a client of %s got %s", version, body)
		}
	}
	for authorization, challenge := range map[string]string{"": `Bearer realm="slowlane"`, "Bearer wrong": `Bearer realm="slowlane", error="invalid_token"`} {
		resp, _ := l.Request(http.MethodPost, "/mcp", call, "Authorization", authorization)
		if got := resp.Header.Get("WWW-Authenticate"); resp.StatusCode != http.StatusUnauthorized || got != challenge {
			t.Errorf("%q got %s with %s", authorization, resp.Status, got)
		}
	}
	// A client that looks for OAuth must learn that there is none.
	if resp, _ := l.Request(http.MethodGet, "/.well-known/oauth-protected-resource/mcp", "", "Authorization", ""); resp.StatusCode != http.StatusNotFound {
		t.Errorf("the search for OAuth got %s", resp.Status)
	}

	var got struct {
		Remote, Private struct{ URI, MimeType string }
	}
	l.Node(&got, "../clients/video.js", l.site+"/paint", ft.TempDir(t))
	resp := get(http.DefaultClient.Do(get(http.NewRequestWithContext(t.Context(), http.MethodGet, got.Remote.URI, nil))(t)))(t)
	defer resp.Body.Close()
	path := strings.TrimPrefix(got.Private.URI, "file://")
	_, err := os.Stat(path)
	ft.Eventually(t, func() error {
		if kept, _ := filepath.Glob(filepath.Dir(path) + "/*.mp4"); len(kept) != 2 {
			return fmt.Errorf("the private farm has left %v", kept)
		}
		return nil
	})
	if resp.StatusCode != http.StatusOK || got.Remote.MimeType != "video/mp4" || err != nil {
		t.Errorf("the links %+v gave %s and %v", got, resp.Status, err)
	}
}
