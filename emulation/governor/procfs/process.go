// Package procfs reads what Linux tells any user about Chrome's processes: which
// are renderers, which threads run scripts, and how the scheduler treated them.
// Elsewhere it compiles and finds nothing.
package procfs

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Kind is the job of one of Chrome's processes.
type Kind int

// The kinds of process.
const (
	Other    Kind = iota // the browser, or a script or sandbox helper that wraps it
	Service              // the network, the GPU and the like
	Zygote               // forks renderers; a fresh fork looks like one for a moment
	Renderer             // runs pages
)

// Process is a process in Chrome's tree. PID is its id in the reader's
// namespace, whatever the sandbox calls it.
type Process struct {
	PID  int
	Kind Kind
}

// maxProcesses bounds a walk of the tree.
const maxProcesses = 4096

// Tree returns root and its descendants. Renderers and services are taken to
// have no children, which saves a file for each of their threads.
func Tree(root int) []Process {
	children := Children
	if _, err := os.Stat(taskPath(root, root, "children")); err != nil {
		children = childrenByParent()
	}
	tree := []Process{{root, KindOf(root)}}
	for i := 0; i < len(tree) && len(tree) < maxProcesses; i++ {
		if tree[i].Kind == Renderer || tree[i].Kind == Service {
			continue
		}
		for _, pid := range children(tree[i].PID) {
			tree = append(tree, Process{pid, KindOf(pid)})
		}
	}
	return tree
}

// Children returns the children of every thread of pid. It finds none on a
// kernel built without CONFIG_PROC_CHILDREN, where Tree takes a slower way.
func Children(pid int) []int {
	var pids []int
	for _, tid := range Threads(pid) {
		pids = append(pids, childrenOfThread(pid, tid)...)
	}
	return pids
}

func childrenOfThread(pid, tid int) []int {
	return numbers(strings.Fields(string(read(taskPath(pid, tid, "children")))))
}

// childrenByParent reads the parent of every process on the host.
func childrenByParent() func(int) []int {
	children := map[int][]int{}
	for _, pid := range numberedEntries("/proc") {
		if f := statFields(pid); len(f) > 1 {
			parent, _ := strconv.Atoi(f[1])
			children[parent] = append(children[parent], pid)
		}
	}
	return func(pid int) []int { return children[pid] }
}

// KindOf reads the kind of a process from its command line.
func KindOf(pid int) Kind {
	line := read(procPath(pid, "cmdline"))
	// Chrome rewrites its title, after which spaces part the arguments.
	for arg := range bytes.FieldsFuncSeq(line, func(r rune) bool { return r == 0 || r == ' ' }) {
		switch kind, ok := bytes.CutPrefix(arg, []byte("--type=")); {
		case !ok:
		case string(kind) == "renderer":
			return Renderer
		case string(kind) == "zygote":
			return Zygote
		default:
			return Service
		}
	}
	return Other
}

// Threads returns the thread ids of a process.
func Threads(pid int) []int { return numberedEntries(procPath(pid, "task")) }

// ThreadCount is the number of a process's threads, at a fraction of the cost of listing them.
func ThreadCount(pid int) int {
	var dir syscall.Stat_t
	if syscall.Stat(procPath(pid, "task"), &dir) != nil {
		return 0
	}
	return int(dir.Nlink) - 2 //nolint:gosec // a link for each thread, "." and its own name
}

// RunsScripts reports whether a thread of a renderer is its main thread or that
// of a dedicated, shared or service worker. A thread names itself just after it
// starts, so the answer for a very young one may change.
func RunsScripts(pid, tid int) bool {
	if pid == tid {
		return true
	}
	name := read(taskPath(pid, tid, "comm"))
	for _, worker := range []string{"DedicatedWorker", "SharedWorker", "ServiceWorker"} {
		if bytes.HasPrefix(name, []byte(worker)) {
			return true
		}
	}
	return false
}

// statFields returns the fields of /proc/PID/stat that follow the name.
func statFields(pid int) []string {
	return strings.Fields(string(afterName(read(procPath(pid, "stat")))))
}

// afterName skips the id and the name in a stat file. The name may hold any byte.
func afterName(stat []byte) []byte {
	return bytes.TrimLeft(stat[bytes.LastIndexByte(stat, ')')+1:], " ")
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func taskPath(pid, tid int, name string) string {
	return procPath(pid, "task/"+strconv.Itoa(tid)+"/"+name)
}

// read returns a file's content, or nothing if its process is gone. It makes
// half the system calls of os.ReadFile, which matters to an idle lease.
func read(path string) (content []byte) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	var buf [2048]byte
	for {
		n, _ := syscall.Read(fd, buf[:])
		if n <= 0 {
			return content
		}
		content = append(content, buf[:n]...)
	}
}

func numberedEntries(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return numbers(names)
}

func numbers(words []string) []int {
	var all []int
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			all = append(all, n)
		}
	}
	return all
}
