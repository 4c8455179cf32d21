package guides

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

// block is a fenced block of a guide.
type block struct{ language, text string }

// reader follows one guide from top to bottom, in a copy of the shop's repository. A test fails if it leaves a block out.
type reader struct {
	t *testing.T
	// dir is the working directory.
	dir    string
	env    []string
	blocks []block
	// swaps holds pairs of what the guide says and what stands for it here.
	swaps []string
	// output is what the last command printed, on both streams.
	output string
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")

func newReader(t *testing.T, page string) *reader {
	r := &reader{t: t, dir: ft.TempDir(t)}
	for _, m := range fenced.FindAllStringSubmatch(read(t, ft.Root(), page), -1) {
		r.blocks = append(r.blocks, block{m[1], m[2]})
	}
	ft.Must(t, os.CopyFS(r.dir, os.DirFS("testdata/shop")))
	ft.Must(t, os.Symlink(filepath.Join(ft.Root(), "node_modules"), filepath.Join(r.dir, "node_modules")))
	standIns, err := filepath.Abs("testdata/bin")
	ft.Must(t, err)
	r.env = []string{
		"PATH=" + filepath.Dir(ft.Binary()) + ":" + standIns + ":" + os.Getenv("PATH"),
		"XDG_DATA_HOME=" + ft.TempDir(t), "TMPDIR=" + ft.TempDir(t),
		"npm_config_offline=true", "FORCE_COLOR=0", "npm_config_update_notifier=false",
	}
	return r
}

// swap puts something of this test, such as an address, in the place of an example.
func (r *reader) swap(example, actual string) { r.swaps = append(r.swaps, example, actual) }

// next takes the next block, which must be in this language.
func (r *reader) next(language string) string {
	r.t.Helper()
	if len(r.blocks) == 0 || r.blocks[0].language != language {
		r.t.Fatalf("the test expects a block of %s next, and the guide has %q", language, r.blocks)
	}
	text := strings.NewReplacer(r.swaps...).Replace(r.blocks[0].text)
	r.blocks = r.blocks[1:]
	if example := regexp.MustCompile(`\S*(\.example\b|localhost:3000\b)\S*`).FindString(text); example != "" {
		r.t.Fatalf("nothing on loopback stands for %s", example)
	}
	return text
}

// save writes the next block to the file that its first line names in a comment.
func (r *reader) save(language string) string {
	r.t.Helper()
	text := r.next(language)
	name := regexp.MustCompile(`^(?:#|//) (\S+)\n`).FindStringSubmatch(text)
	if name == nil {
		r.t.Fatalf("this block names no file:\n%s", text)
	}
	r.write(name[1], text)
	return text
}

func (r *reader) write(name, text string) {
	r.t.Helper()
	path := filepath.Join(r.dir, name)
	ft.Must(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	ft.Must(r.t, os.WriteFile(path, []byte(text), 0o600))
}

// run runs the next block of commands, which must end with this exit code.
func (r *reader) run(code int) string {
	r.t.Helper()
	script := r.next("sh")
	r.shell(code, script)
	return script
}

// shell runs a script as if in the terminal of the earlier ones: what they exported still holds.
func (r *reader) shell(code int, script string) {
	r.t.Helper()
	const terminal = `cd "$0"; if [ -e .exports ]; then . ./.exports; fi; trap 'export -p >.exports' EXIT; exec 2>&1` + "\n"
	result := ft.Run(r.t, r.env, "sh", "-ec", terminal+script, r.dir)
	r.output = result.Stdout + result.Stderr
	r.t.Logf("%s\n%s", script, r.output)
	if result.Code != code {
		r.t.Fatalf("it exited with %d, not %d", result.Code, code)
	}
}

// serve runs the next block in a terminal of its own. Its last command is a farm, which lasts until the test ends.
func (r *reader) serve() *ft.Process {
	r.t.Helper()
	script := strings.Replace(r.next("sh"), "slowlane up", "exec slowlane up", 1) // so that the signal to stop reaches it
	p := ft.Start(r.t, r.env, "sh", "-ec", `cd "$0"`+"\n"+script, r.dir)
	p.Await("is up")
	return p
}

var (
	// number matches a figure with its unit of time, which depends on its size. It matches a line of source too, as its submatch.
	number = regexp.MustCompile(`(\.js:\d+|line \d+)|\b\d[\d.]*(?: ?m?s)?\b`)
	spaces = regexp.MustCompile(`[ \t]+`)
)

func withoutFigures(text string) string {
	return spaces.ReplaceAllString(number.ReplaceAllString(text, "${1}#"), " ")
}

// sees checks that the last output has each line of the next block. Figures may differ, and … is any text.
func (r *reader) sees(language string) {
	r.t.Helper()
	for line := range strings.Lines(r.next(language)) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(withoutFigures(line))), "…", ".*")
		if !regexp.MustCompile(pattern).MatchString(withoutFigures(r.output)) {
			r.t.Errorf("the guide shows a line that was not printed: %s", line)
		}
	}
}

// find returns the last submatch of a pattern that the last output must have.
func (r *reader) find(pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.output)
	if match == nil {
		r.t.Fatalf("nothing in the output matches %q", pattern)
	}
	return match[len(match)-1]
}

// wantFile checks that a file was written, and has this text.
func (r *reader) wantFile(name, text string) {
	r.t.Helper()
	if !strings.Contains(read(r.t, r.dir, name), text) {
		r.t.Errorf("%s lacks %q", name, text)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	ft.Must(t, err)
	return string(data)
}
