package procfs

import (
	"slices"
	"time"
)

// walkEvery is how long a Family goes without a walk of the whole tree.
const walkEvery = time.Second

// Family is Tree for those who look many times a second. A walk reads a file for each of the browser's
// threads, so between walks it only asks the zygotes, which fork the renderers. The lists that it returns
// hold until the next call, and may name a process that has just ended.
type Family struct {
	Root int

	walkedAt time.Time
	members  []Process
}

// Walk finds every process.
func (f *Family) Walk() []Process {
	f.members, f.walkedAt = Tree(f.Root), time.Now()
	return f.members
}

// Look finds the processes of the last walk and what the zygotes have forked since. walked says that it
// was time for another walk.
func (f *Family) Look() (members []Process, walked bool) {
	if time.Since(f.walkedAt) >= walkEvery {
		return f.Walk(), true
	}
	for i := 0; i < len(f.members) && len(f.members) < maxProcesses; i++ {
		p := f.members[i]
		if p.Kind != Zygote {
			continue
		}
		forks := childrenOfThread(p.PID, p.PID)
		if len(forks) == 0 { // It may be a fork that had yet to say what it is.
			f.members[i].Kind = KindOf(p.PID)
		}
		for _, pid := range forks {
			if !slices.ContainsFunc(f.members, func(known Process) bool { return known.PID == pid }) {
				f.members = append(f.members, Process{pid, KindOf(pid)})
			}
		}
	}
	return f.members, false
}
