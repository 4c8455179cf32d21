//go:build docker

package images

import (
	"os"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

func TestDockerImageIsNotRootAndHasFontsForCJKAndEmoji(t *testing.T) {
	r := ft.Run(t, nil, "docker", "run", "--rm", "--network", "none", "--entrypoint", "sh", os.Getenv("SLOWLANE_TEST_IMAGE"), "-c", `
		id -u
		for letter in 4e2d 3042 d55c; do fc-list ":charset=$letter" | grep -q . && echo $letter; done
		fc-list ':charset=1f422:color=true' | grep -q . && echo 1f422`)
	if got := strings.Join(strings.Fields(r.Stdout), " "); got != "10001 4e2d 3042 d55c 1f422" {
		t.Errorf("got %q, %s", got, r.Stderr)
	}
}
