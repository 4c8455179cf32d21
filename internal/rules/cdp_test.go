package rules

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"

	ft "slowlane/internal/farmtest"
)

// relayFilter lists what raw clients may send, by the names that they use.
const relayFilter = "browser/relay/filter.go"

func TestCDPNamesComeFromCDProto(t *testing.T) {
	checked := 0
	ft.Must(t, fs.WalkDir(os.DirFS(ft.Root()), "browser", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || path == relayFilter {
			return err
		}
		checked++
		for _, found := range spelledCDPNames(t, path, read(t, path)) {
			t.Errorf("%s is spelled out; use cdproto's command or event", found)
		}
		return nil
	}))
	if checked == 0 {
		t.Fatal("no file was checked")
	}
}

func TestSpelledCDPNamesAreFound(t *testing.T) {
	const source = "package p\n" +
		"var _ = []string{\"Page.navigate\", \"Page.noSuchCommand\", \"page.js\"} // \"Page.reload\"\n" +
		"var _ = `Page.loadEventFired`\n"
	want := []string{"p.go:2:18: Page.navigate", "p.go:3:9: Page.loadEventFired"}
	if got := spelledCDPNames(t, "p.go", source); !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

// spelledCDPNames lists the string literals of a file that name one of cdproto's commands or events.
func spelledCDPNames(t *testing.T, path, source string) (found []string) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
	ft.Must(t, err)
	for node := range ast.Preorder(file) {
		literal, ok := node.(*ast.BasicLit)
		if !ok || literal.Kind != token.STRING {
			continue
		}
		text, err := strconv.Unquote(literal.Value)
		ft.Must(t, err)
		if inCDProto(text) {
			found = append(found, positions.Position(literal.Pos()).String()+": "+text)
		}
	}
	return found
}

func inCDProto(method string) bool {
	_, err := cdproto.UnmarshalMessage(&cdproto.Message{Method: cdproto.MethodType(method)})
	_, unknown := errors.AsType[cdp.ErrUnknownCommandOrEvent](err)
	return !unknown
}
