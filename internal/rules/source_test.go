package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

const maxSourceFiles = 30

// sourceFile is a Go file that is no test.
type sourceFile struct {
	*ast.File
	dir       string // from the root
	positions *token.FileSet
}

func sourceFiles(t *testing.T) (all []sourceFile) {
	listing := ft.Run(t, nil, "go", "list", "-f", `{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}`, "slowlane/...").Stdout
	for name := range strings.FieldsSeq(listing) {
		name = strings.TrimPrefix(name, "slowlane/")
		positions := token.NewFileSet()
		parsed, err := parser.ParseFile(positions, name, read(t, name), parser.SkipObjectResolution)
		ft.Must(t, err)
		all = append(all, sourceFile{parsed, path.Dir(name), positions})
	}
	if len(all) == 0 {
		t.Fatal("no source was listed")
	}
	return all
}

// forbid fails the test at each node of the source that breaks a rule.
func forbid[Node ast.Node](t *testing.T, rule string, breaks func(sourceFile, Node) bool) {
	for _, f := range sourceFiles(t) {
		for n := range ast.Preorder(f.File) {
			if node, ok := n.(Node); ok && breaks(f, node) {
				t.Errorf("%s: %s", f.positions.Position(n.Pos()), rule)
			}
		}
	}
}

func TestNoPackageOutgrowsItsRoom(t *testing.T) {
	count := map[string]int{}
	for _, f := range sourceFiles(t) {
		count[f.dir]++
	}
	for dir, files := range count {
		if files > maxSourceFiles {
			t.Errorf("%s has %d source files; split it by job", dir, files)
		}
	}
}

func TestOnlyPackageSessionChangesASession(t *testing.T) {
	forbid(t, "add a transition to farm/session instead", func(f sourceFile, name *ast.SelectorExpr) bool {
		return name.Sel.Name == "UpdateSession" && f.dir != "farm/session"
	})
}

func TestErrorCodesAreNamed(t *testing.T) {
	forbid(t, "use a constant of farm/codes.go", func(_ sourceFile, call *ast.CallExpr) bool {
		callee := strings.TrimPrefix(types.ExprString(call.Fun), "farm.")
		if callee != "Errorf" && callee != "HasCode" {
			return false
		}
		_, literal := call.Args[1].(*ast.BasicLit)
		return literal
	})
}

func TestAnIfsFirstClauseOnlyMakesWhatItTests(t *testing.T) {
	forbid(t, "make the first clause a statement of its own", func(_ sourceFile, s *ast.IfStmt) bool {
		switch first := s.Init.(type) {
		case nil:
			return false
		case *ast.AssignStmt:
			isTested := func(made ast.Expr) bool { return strings.Contains(types.ExprString(s.Cond), types.ExprString(made)) }
			return first.Tok != token.DEFINE && (first.Tok != token.ASSIGN || !slices.ContainsFunc(first.Lhs, isTested))
		}
		return true
	})
}
