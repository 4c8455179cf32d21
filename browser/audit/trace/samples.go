package trace

import (
	"cmp"
	"slices"
	"unique"

	"github.com/go-json-experiment/json"
)

// Limits on a trace's samples, of which a thread has up to 10,000 a second, and on its distinct stacks.
const (
	maxSamples = 3 << 20
	maxCalls   = 500_000
)

// Call is a function on a stack. Its position is that of its parameters.
type Call struct {
	Position
	Caller *Call
}

// Sample is what a thread was running at one moment.
type Sample struct {
	Time float64
	Call *Call
	// Line and Column say where in its innermost script, counted from 1. They are 0 if that is not known.
	Line, Column int32
}

type profileID struct {
	process int
	id      string
}

// profile is V8's samples of one thread, as they arrive.
type profile struct {
	thread int
	start  float64
	calls  map[int]*Call
	chunks []chunk
}

type chunk struct {
	time           float64
	calls          []int32
	deltas         []int32
	lines, columns []int32
}

func (p *profile) call(id int) *Call {
	if p.calls[id] == nil {
		p.calls[id] = &Call{}
	}
	return p.calls[id]
}

func (c *collector) addProfile(e *event) {
	var a struct {
		Data struct {
			Start   float64 `json:"startTime"`
			Deltas  []int32 `json:"timeDeltas"`
			Lines   []int32 `json:"lines"`
			Columns []int32 `json:"columns"`
			Profile struct {
				Nodes []struct {
					ID     int      `json:"id"`
					Parent int      `json:"parent"`
					Frame  Position `json:"callFrame"`
				} `json:"nodes"`
				Samples []int32 `json:"samples"`
			} `json:"cpuProfile"`
		} `json:"data"`
	}
	if json.Unmarshal(e.Args, &a, lenient) != nil {
		return
	}
	d, id := &a.Data, profileID{e.PID, string(e.ID)}
	c.samples, c.calls = c.samples+len(d.Deltas), c.calls+1+len(d.Profile.Nodes)
	if c.samples > maxSamples || c.calls > maxCalls {
		return
	}
	p := c.profiles[id]
	if p == nil {
		p = &profile{calls: map[int]*Call{}}
		c.profiles[id] = p
	}
	if e.Name == "Profile" {
		p.thread, p.start = e.TID, d.Start/1000
	}
	for _, n := range d.Profile.Nodes {
		call := p.call(n.ID)
		call.Position = Position{shared(n.Frame.Function), shared(n.Frame.URL), n.Frame.Line, n.Frame.Column}
		if n.Parent > 0 && n.Parent < n.ID { // which rules out a ring
			call.Caller = p.call(n.Parent)
		}
	}
	if len(d.Deltas) > 0 && len(d.Deltas) == len(d.Profile.Samples) {
		p.chunks = append(p.chunks, chunk{e.TS, d.Profile.Samples, d.Deltas, d.Lines, d.Columns})
	}
}

// shared keeps one copy of a text that many events repeat.
func shared(s string) string { return unique.Make(bounded(s)).Value() }

// samplesOf lists a thread's samples in order.
func (c *collector) samplesOf(t threadID) (all []Sample) {
	for id, p := range c.profiles {
		if id.process != t.pid || p.thread != t.tid {
			continue
		}
		slices.SortStableFunc(p.chunks, func(a, b chunk) int { return cmp.Compare(a.time, b.time) })
		at := p.start
		for _, ch := range p.chunks {
			for i, delta := range ch.deltas {
				at += float64(delta) / 1000
				s := Sample{Time: at, Call: p.call(int(ch.calls[i]))}
				if i < len(ch.lines) && i < len(ch.columns) {
					s.Line, s.Column = ch.lines[i], ch.columns[i]
				}
				all = append(all, s)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Sample) int { return cmp.Compare(a.Time, b.Time) })
	return all
}
