package docker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/client"

	"slowlane/internal/plaintext"
)

// engineHost is the engine that the docker command would use: that of DOCKER_HOST, or else of the
// current context, which is how Docker Desktop, Colima and rootless Docker make themselves known.
func engineHost() (string, error) {
	if host := os.Getenv(client.EnvOverrideHost); host != "" {
		return host, nil
	}
	home, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(cmp.Or(home, "/"), ".docker"))
	var config struct{ CurrentContext string }
	err := readJSON(filepath.Join(dir, "config.json"), &config)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return "", err
	}
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if name == "default" {
		return client.DefaultDockerHost, nil
	}
	var meta struct {
		Endpoints map[string]struct{ Host string }
	}
	folder := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if err := readJSON(filepath.Join(dir, "contexts", "meta", folder, "meta.json"), &meta); err != nil {
		return "", fmt.Errorf("context %q cannot be read: %w", name, err)
	}
	// Browsers are reached on this machine's loopback, and a context that was chosen for other work may be a server in production.
	host := meta.Endpoints["docker"].Host
	if !strings.HasPrefix(host, "unix://") {
		return "", fmt.Errorf("the engine of context %q is not a socket on this machine", name)
	}
	return host, nil
}

// readJSON reads a file as the docker command does: it may be empty, or begin with a byte order mark.
func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	data = bytes.TrimSpace(plaintext.Decode(data))
	if err != nil || len(data) == 0 {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
