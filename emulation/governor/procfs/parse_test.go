package procfs

import (
	"fmt"
	"testing"
	"time"
)

func FuzzParseSched(f *testing.F) {
	for _, seed := range []string{"12 34 5\n", "0 0 0\n", "", "1 2\n", "1  2 3\n", "-1 2 3\n", "99999999999999999999 1 1\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		got, err := parseSched(line)
		if err != nil {
			return
		}
		var cpu, wait, slices float64
		if _, err := fmt.Sscan(string(line), &cpu, &wait, &slices); err != nil || cpu != float64(got.CPU) || wait != float64(got.Wait) || slices != float64(got.Slices) {
			t.Errorf("parseSched(%q) = %+v; fmt reads %v %v %v, %v", line, got, cpu, wait, slices, err)
		}
	})
}

func TestParseHostSumsAllowedCores(t *testing.T) {
	const stat = `cpu  111 0 222 999 9 0 0 60 0 0
cpu0 1 0 2 333 3 0 0 10 0 0
cpu1 10 0 20 333 3 0 0 20 0 0
cpu2 100 0 200 333 3 0 0 30 0 0
intr 1 2 3 4 5 6 7 8 9 10
`
	const tick = 10 * time.Millisecond
	for allowed, want := range map[string]Host{
		"":      {3, 333 * tick, 60 * tick},
		"0-1":   {2, 33 * tick, 30 * tick},
		"0,2-7": {2, 303 * tick, 40 * tick},
	} {
		if got := parseHost(stat, allowed); got != want {
			t.Errorf("cores %q: got %+v, want %+v", allowed, got, want)
		}
	}
}

func TestThreadNameCannotForgeAState(t *testing.T) {
	if got := string(afterName([]byte("7 (a) Z (b) R 1 2"))); got != "R 1 2" {
		t.Errorf("got %q", got)
	}
}
