package main

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestTheRightPathComesInEachPlaceEquallyOften(t *testing.T) {
	tasks := allTasks()
	at, counts := places(tasks, rand.New(rand.NewPCG(7, 0))), [4]int{}
	for _, task := range tasks {
		paths, right := task.candidates(4, at[task.name])
		counts[right]++
		if len(paths) != 4 || !reflect.DeepEqual(paths[right], task.paths[0]) {
			t.Errorf("%s: %v", task.name, paths)
		}
	}
	if counts != [4]int{3, 3, 3, 3} {
		t.Errorf("the places are %v", counts)
	}
}

func TestAQuickFailureIsNoGain(t *testing.T) {
	a, b := task{name: "a"}, task{name: "b"}
	all := trials{
		{task: a, method: baseline, took: 3 * time.Second}, {task: a, method: speculation, took: 2 * time.Second},
		{task: b, method: baseline, took: 9 * time.Second}, {task: b, method: speculation, took: time.Second, err: errors.New("wrong page")},
	}
	if got := all.tables([]task{a, b}); !strings.Contains(got, "| Speculation | 1 of 2 | 2.00 s | failed | 1.50x |") || !strings.Contains(got, "wrong page") {
		t.Error(got)
	}
}
