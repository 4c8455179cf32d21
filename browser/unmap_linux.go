package browser

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapStartup lets go of the executable's read-only pages. Start-up touches
// the code of every role, most of which an agent never runs again. The kernel
// maps back what it does need, and may evict the rest.
func unmapStartup() {
	self, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	readOnly := false
	for line := range strings.Lines(string(mappings)) {
		var from, to uintptr // a line of figures may begin with a hexadecimal letter too
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); err == nil {
			start, end = from, to
			readOnly = !strings.Contains(access, "w") && strings.HasSuffix(line, " "+self+"\n")
		} else if readOnly && slices.Equal(strings.Fields(line), []string{"Anonymous:", "0", "kB"}) {
			// With no page that a loader has written to, nothing can be lost.
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
