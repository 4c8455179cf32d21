package farmtest

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Processes returns the command lines of living processes whose working
// directory or command line mentions text, by id.
func Processes(text string) map[int]string {
	found := map[int]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		line, _ := os.ReadFile(dir + "/cmdline") // empty for a zombie
		cwd, _ := os.Readlink(dir + "/cwd")
		if command := string(bytes.ReplaceAll(line, []byte{0}, []byte{' '})); command != "" && strings.Contains(command+cwd, text) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found[pid] = command
		}
	}
	return found
}
