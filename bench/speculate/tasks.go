package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"slowlane/farm"
)

// maxK is how many candidates each task has.
const maxK = 5

// task is to find which of several paths leads to something.
type task struct {
	name, start string
	// paths are the candidates, the right one first.
	paths [][]farm.Step
	// found is a selector that only the right path's last page has.
	found string
	// finish is what to do there, and write what the server must then have been sent, once.
	finish []farm.Step
	write  string
	// sample marks the tasks on which the variants are run.
	sample bool
}

func clicks(targets ...string) (steps []farm.Step) {
	for _, target := range targets {
		steps = append(steps, farm.Step{Action: farm.ActionClick, Target: target})
	}
	return steps
}

// shopTask takes the same steps in each department.
func shopTask(name, start, page string, path func(i int) []farm.Step) task {
	t := task{name: name, start: start, found: fmt.Sprintf("[data-page=%q]", page)}
	for i := range maxK {
		t.paths = append(t.paths, path(i))
	}
	return t
}

func byLink(further int) func(int) []farm.Step {
	return func(i int) []farm.Step {
		return clicks(append([]string{fmt.Sprint("#link-", i)}, slices.Repeat([]string{"#link-0"}, further)...)...)
	}
}

// docsTask follows tables of contents. Each path is the pages that it passes, without .html.
func docsTask(name, start, id string, paths ...string) task {
	t := task{name: name, start: "/docs/" + start + ".html", found: fmt.Sprintf("[id=%q]", id)}
	for _, path := range paths {
		var targets []string
		for page := range strings.FieldsSeq(path) {
			targets = append(targets, fmt.Sprintf(`.biglink[href="%[1]s.html"], .toctree-wrapper a[href="%[1]s.html"]`, page))
		}
		t.paths = append(t.paths, clicks(targets...))
	}
	return t
}

func allTasks() []task {
	cart := shopTask("shop: add to cart", "/shop", "product-camping-0", byLink(1))
	cart.finish, cart.write = clicks("#add"), "/cart/camping-0"
	tasks := []task{
		shopTask("shop: department", "/shop", "department-camping", byLink(0)),
		shopTask("shop: product", "/shop", "product-camping-0", byLink(1)),
		shopTask("shop: reviews", "/shop", "reviews-camping-0", byLink(2)),
		cart,
		shopTask("shop: search", "/shop", "search-camping", func(i int) []farm.Step {
			return append([]farm.Step{{Action: farm.ActionFill, Target: "#q", Value: farm.StepValue(departments[i])}}, clicks("#search")...)
		}),
		shopTask("shop: parcel", "/orders", "parcel-camping", byLink(1)),
		docsTask("docs: dedent", "library/text", "textwrap.dedent", "textwrap", "string", "re", "difflib", "unicodedata"),
		docsTask("docs: merge", "library/datatypes", "heapq.merge", "heapq", "collections", "bisect", "array", "copy"),
		docsTask("docs: mkdtemp", "library/filesys", "tempfile.mkdtemp", "tempfile", "pathlib", "os.path", "shutil", "glob"),
		docsTask("docs: exceptions", "tutorial/index", "handling-exceptions", "errors", "controlflow", "classes", "modules", "inputoutput"),
		docsTask("docs: key functions", "index", "key-functions",
			"howto/index sorting", "tutorial/index datastructures", "faq/index design", "reference/index simple_stmts", "using/index cmdline"),
		docsTask("docs: on Windows", "index", "how-do-i-make-python-scripts-executable",
			"faq/index windows", "using/index unix", "tutorial/index interpreter", "howto/index curses", "reference/index toplevel_components"),
	}
	for _, i := range []int{1, 5, 6, 10} {
		tasks[i].sample = true
	}
	return tasks
}

// places draws for each task where in the order its right path comes, from 0 to 1. The draw is
// stratified, among the sample and among the rest, so that luck favours neither method.
func places(tasks []task, r *rand.Rand) map[string]float64 {
	at := map[string]float64{}
	for _, sample := range []bool{true, false} {
		group := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return t.sample != sample })
		for i, rank := range r.Perm(len(group)) {
			at[group[i].name] = (float64(rank) + 0.5) / float64(len(group))
		}
	}
	return at
}

// candidates returns k paths, and the index of the right one.
func (t task) candidates(k int, place float64) ([][]farm.Step, int) {
	right := int(place * float64(k))
	return slices.Insert(slices.Clone(t.paths[1:k]), right, t.paths[0]), right
}
