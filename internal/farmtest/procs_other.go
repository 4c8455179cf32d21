//go:build !linux

package farmtest

import (
	"os/exec"
	"strconv"
	"strings"
)

// Processes returns the command lines of living processes that mention text, by id.
func Processes(text string) map[int]string {
	found := map[int]string{}
	out, _ := exec.Command("ps", "-axww", "-o", "pid=,command=").Output()
	for line := range strings.Lines(string(out)) {
		if id, command, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Contains(command, text) {
			pid, _ := strconv.Atoi(id)
			found[pid] = command
		}
	}
	return found
}
