package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/artifact/s3/s3test"
	ft "slowlane/internal/farmtest"
)

func TestReplicasShareArtifactsThroughS3(t *testing.T) {
	server := s3test.Start(t)
	flags := []string{"--s3-endpoint", server.URL, "--s3-bucket", server.Bucket, "--s3-access-key", server.AccessKey, "--s3-secret-key", server.SecretKey}
	f := ft.API(t, flags...)
	_, body := f.Request(http.MethodPost, "/v1/artifacts?name=digits.txt", "0123456789", "Content-Type", "text/plain")
	var stored farm.Artifact
	if err := json.Unmarshal([]byte(body), &stored); err != nil || stored.Bytes != 10 {
		t.Fatalf("upload: %s", body)
	}
	if _, err := os.Stat(filepath.Join(f.DataDir, "artifacts")); err == nil {
		t.Error("the API made an artifact directory")
	}

	f.DataDir = ft.TempDir(t)
	f.Serve("api", flags...)
	path := "/v1/artifacts/" + stored.ID
	if resp, body := f.Request(http.MethodGet, path, "", "Range", "bytes=3-5"); resp.StatusCode != http.StatusPartialContent || body != "345" {
		t.Errorf("a range from the other replica: %s %q", resp.Status, body)
	}
	if _, body := f.Request(http.MethodGet, "/v1/artifacts", ""); !strings.Contains(body, "digits.txt") {
		t.Errorf("the other replica lists %s", body)
	}
	f.Request(http.MethodDelete, path, "")
	if resp, _ := f.Request(http.MethodGet, path, ""); resp.StatusCode != http.StatusNotFound {
		t.Errorf("after DELETE: %s", resp.Status)
	}

	for says, c := range map[string]struct {
		flag, value string
		code        int
	}{
		"SignatureDoesNotMatch":  {"--s3-secret-key", "hunter2hunter2", 3},
		"--s3-bucket is missing": {"--s3-bucket", "", 2},
		"no user, path or query": {"--s3-endpoint", server.URL + "/hunter2", 2},
	} {
		args := append([]string{"api", "--listen", "127.0.0.1:0", "--redis", f.Redis.URL, "--data-dir", f.DataDir, "--token", ft.Token}, flags...)
		if r := ft.Run(t, nil, ft.Binary(), append(args, c.flag, c.value)...); r.Code != c.code || !strings.Contains(r.Stderr, says) || strings.Contains(r.Stderr, "hunter2") {
			t.Errorf("with a wrong %s: %+v, want exit code %d and %q", c.flag, r, c.code, says)
		}
	}
}
