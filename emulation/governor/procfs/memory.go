package procfs

import (
	"slices"
	"strings"
)

// MemoryAtMost returns the bytes of a process that the kernel cannot drop, as it can the pages of files.
// It is quick, but counts in full what the process shares with others.
func MemoryAtMost(pid int) int64 {
	return sumKB(read(procPath(pid, "status")), "RssAnon", "RssShmem", "VmSwap")
}

// MemoryShare is MemoryAtMost with each shared page divided among its users. It walks the page tables.
// Of a process that hides those, as a sandboxed one may, it leaves shared memory to the others.
func MemoryShare(pid int) int64 {
	if share := sumKB(read(procPath(pid, "smaps_rollup")), "Pss_Anon", "Pss_Shmem", "SwapPss"); share > 0 {
		return share
	}
	return sumKB(read(procPath(pid, "status")), "RssAnon", "VmSwap")
}

// sumKB adds up, in bytes, the named lines of a file such as "RssAnon:  120 kB".
func sumKB(file []byte, names ...string) (bytes int64) {
	for line := range strings.Lines(string(file)) {
		if name, value, _ := strings.Cut(line, ":"); slices.Contains(names, name) {
			for _, kb := range numbers(strings.Fields(value)) {
				bytes += int64(kb) << 10
			}
		}
	}
	return bytes
}
