package speculate

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
)

//go:embed goal.js
var goalScript string

// scriptWithin bounds a goal's script.
const scriptWithin = 10 * time.Second

// condition is one part of a goal, as judged.
type condition struct {
	name string
	met  float64 // 0 to 1
	// trouble is why it could not be judged.
	trouble error
}

func (c condition) String() string {
	switch {
	case c.trouble != nil:
		return fmt.Sprintf("goal.%s could not be judged: %s", c.name, outline.OneLine(c.trouble.Error(), 200))
	case c.met == 1:
		return "goal." + c.name + " holds"
	case c.met == 0:
		return "goal." + c.name + " does not hold"
	}
	return fmt.Sprintf("goal.%s is at %.2f", c.name, c.met)
}

func allMet(conditions []condition) bool {
	return len(conditions) > 0 && !slices.ContainsFunc(conditions, func(c condition) bool { return c.met < 1 })
}

func goalExpression(g *farm.Goal) string {
	return fmt.Sprintf("%s(async () => (%s\n))", goalScript, strings.TrimRight(g.Script, "; \t\r\n"))
}

// checkGoal has Chrome parse a goal's selector and script. Nothing runs in the page.
func checkGoal(ctx context.Context, tab *chrome.Target, g *farm.Goal) error {
	if g == nil {
		return nil
	}
	if g.Selector != "" {
		var valid bool
		if err := callBoundary(ctx, tab, "parses", g.Selector, &valid); err != nil {
			return err
		}
		if !valid {
			return farm.GoalError("goal.selector %.200q is not valid CSS", g.Selector).WithHint("Give a selector such as #done or .order-number.")
		}
	}
	if g.Script != "" {
		compiled, err := cdp.Call(ctx, tab, runtime.CompileScript, runtime.CompileScriptParams{Expression: goalExpression(g)})
		if err != nil {
			return err
		}
		if compiled.ExceptionDetails != nil {
			err := shortened(&chrome.Exception{Details: compiled.ExceptionDetails})
			return farm.GoalError("goal.script does not parse: %v", err).WithHint("Give one expression, or a function that returns the answer.")
		}
	}
	return nil
}

func isGoalWrite(g *farm.Goal, q farm.GatedRequest) bool {
	return g != nil && g.Write != "" && g.MatchesWrite(q)
}

// judge tests a goal on the active tab, which is at url. wrote says that the steps have tried its write.
func (p page) judge(ctx context.Context, g *farm.Goal, url string, wrote bool) (conditions []condition) {
	if g == nil {
		return nil
	}
	add := func(name string, holds bool, err error) {
		c := condition{name: name, trouble: err}
		if holds && err == nil {
			c.met = 1
		}
		conditions = append(conditions, c)
	}
	if g.URL != "" {
		add("url", g.MatchesURL(url), nil)
	}
	if g.Selector != "" {
		shown, err := p.driver.Shows(ctx, 0, g.Selector)
		add("selector", shown, err)
	}
	if g.Text != "" {
		text, err := p.driver.Text(ctx, 0, "", "")
		add("text", farm.ContainsWords(text, g.Text), err)
	}
	if g.Script != "" {
		met, err := p.runGoal(ctx, g)
		conditions = append(conditions, condition{"script", met, err})
	}
	if g.Write != "" {
		add("write", wrote, nil)
	}
	return conditions
}

func (p page) runGoal(ctx context.Context, g *farm.Goal) (met float64, err error) {
	tab, err := p.driver.Tab(0)
	if err == nil {
		err = p.driver.Blocked(0)
	}
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, scriptWithin, fmt.Errorf("no answer after %v", scriptWithin))
	defer cancel()
	err = shortened(tab.MainWorld().Eval(ctx, chrome.Script{Expression: goalExpression(g), Timeout: scriptWithin, Silent: true}, &met))
	return min(max(met, 0), 1), err // The page may have replaced Math.
}
