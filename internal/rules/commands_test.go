package rules

import (
	"regexp"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

func help(t *testing.T, command string) string {
	return ft.Run(t, nil, ft.Binary(), append(strings.Fields(command), "--help")...).Stdout
}

// section is the paragraph of a help text that has this title.
func section(text, title string) string {
	_, rest, _ := strings.Cut(text, "\n"+title+":\n")
	body, _, _ := strings.Cut(rest, "\n\n")
	return body
}

// helps holds the help of each command, by its words after "slowlane".
type helps map[string]string

func (h helps) collect(t *testing.T, command string) {
	h[command] = help(t, command)
	for _, sub := range matches(`(?m)^  (\S+)`, section(h[command], "Available Commands")) {
		if sub != "help" && sub != "completion" { // cobra's own
			h.collect(t, strings.TrimSpace(command+" "+sub))
		}
	}
}

// invocation finds a command that starts a line or a code span, after any variables.
var invocation = regexp.MustCompile("(?m)(?:^ *|`)(?:[A-Z_]+=\\S+ )*(?:bin/)?slowlane ([^`#|\\\\\n]+)")

// check fails on each invocation in text that names an unknown command or flag.
func (h helps) check(t *testing.T, where, text string) (checked int) {
	for _, m := range invocation.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
		checked++
		own, _, _ := strings.Cut(m[1], " -- ") // what follows is another program's
		command, words := "", strings.Fields(own)
		for len(words) > 0 && h[strings.TrimSpace(command+" "+words[0])] != "" {
			command, words = strings.TrimSpace(command+" "+words[0]), words[1:]
		}
		if command == "" && len(words) > 0 && words[0] != "agent" && words[0] != "--help" { // agent is hidden
			t.Errorf("%s: slowlane %s: there is no such command", where, m[1])
		}
		for _, flag := range matches(`(?:^| )(--[a-z0-9-]+)`, strings.Join(words, " ")) {
			if !strings.Contains(section(h[command], "Flags"), " "+flag+" ") {
				t.Errorf("%s: slowlane %s has no %s", where, command, flag)
			}
		}
	}
	return checked
}

func TestEveryCommandHasAnExampleAndAllExamplesAreReal(t *testing.T) {
	h := helps{}
	h.collect(t, "")
	if h["session open"] == "" {
		t.Fatalf("only %d commands were found", len(h))
	}
	for command, text := range h {
		if h.check(t, "the help of "+command, section(text, "Examples")) == 0 {
			t.Errorf("slowlane %s --help has no example", command)
		}
	}
	checked := 0
	for _, page := range pages(t) {
		checked += h.check(t, page, read(t, page))
	}
	if checked == 0 {
		t.Error("no command was found in the docs")
	}
}

func TestEveryMeasuringCommandTakesTheSameClientFlags(t *testing.T) {
	for _, command := range []string{"audit", "sweep", "compare"} {
		flags := section(help(t, command), "Flags")
		for _, flag := range []string{"--json", "--farm", "--token", "--chrome", "--out"} {
			if !strings.Contains(flags, " "+flag+" ") {
				t.Errorf("slowlane %s has no %s", command, flag)
			}
		}
	}
}
