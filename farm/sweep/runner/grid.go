package runner

import (
	"encoding/json"
	"fmt"
	"slices"

	"slowlane/farm"
	"slowlane/farm/seal"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/redact"
	"slowlane/internal/weburl"
)

// grid is a plan as it is stored: its defaults filled in and its pages known. Together with the order of
// its turns, it is part of Format.
type grid struct {
	Slowlane       string   `json:"slowlane"`
	MeasuringRules int      `json:"measuring_rules,omitempty"`
	URLs           []string `json:"urls"`
	// Lanes lists the pages of each origin, by their place in URLs.
	Lanes    [][]int         `json:"lanes"`
	Columns  []sweep.Column  `json:"columns"`
	Users    []int           `json:"users"`
	Rounds   int             `json:"rounds"`
	StateID  string          `json:"state_id,omitempty"`
	Expect   *farm.Expect    `json:"expect,omitempty"`
	Cache    string          `json:"cache"`
	TimeoutS int             `json:"timeout_s"`
	Retries  int             `json:"retries"`
	Audits   bool            `json:"audits,omitempty"`
	Budgets  results.Budgets `json:"budgets,omitempty"`
	// Sides is what reports show of the variants.
	Sides   []results.Side         `json:"sides,omitempty"`
	Compare results.CompareOptions `json:"compare,omitzero"`
	Trial   bool                   `json:"trial,omitempty"`
	// Watched is set in a monitor's sweep.
	Watched bool `json:"watched,omitempty"`

	secret
}

// secret is what may hold a password.
type secret struct {
	farm.Site
	Steps    []farm.Step     `json:"steps,omitempty"`
	Variants []sweep.Variant `json:"variants,omitempty"`
	// WholeURLs has the pages whose addresses hold a secret, by what URLs shows of them.
	WholeURLs map[string]string `json:"whole_urls,omitempty"`
	// WholeExpect takes the place of an Expect whose URL holds one.
	WholeExpect *farm.Expect `json:"whole_expect,omitempty"`
}

// hideSecrets takes the secrets out of the addresses that are stored in clear.
func (g *grid) hideSecrets() {
	shown := results.ShownURLs(g.URLs)
	g.Budgets, g.WholeURLs = shown.Budgets(g.Budgets, g.URLs), map[string]string{}
	for i, page := range g.URLs {
		if g.URLs[i] = shown.Of(page); g.URLs[i] != page {
			g.WholeURLs[g.URLs[i]] = page
		}
	}
	for _, v := range g.Variants {
		g.Sides = append(g.Sides, results.Side{Name: v.Name, BaseURL: redact.Text(v.BaseURL), Metrics: v.Metrics})
	}
	if g.Expect != nil && redact.Text(g.Expect.URL) != g.Expect.URL {
		g.Expect, g.WholeExpect = nil, g.Expect
	}
}

// keepOnly leaves the pages of some cells, and the budgets that match those. It follows hideSecrets.
func (g *grid) keepOnly(cells []results.Cell) {
	g.Budgets = g.Budgets.Matching(cells)
	g.URLs = slices.DeleteFunc(g.URLs, func(page string) bool {
		return !slices.ContainsFunc(cells, func(c results.Cell) bool { return c.URL == page })
	})
}

// content is g's stored form. Its secret is sealed if the farm has a key.
func (g grid) content(id string, keys seal.Keys) (c Content, err error) {
	if len(g.Steps)+len(g.WholeURLs)+len(g.Variants) > 0 || !g.IsEmpty() || g.WholeExpect != nil {
		if c.Secret, err = json.Marshal(g.secret); err == nil && len(keys) > 0 {
			c.Secret, err = keys.Seal(id, c.Secret)
		}
	}
	g.secret = (secret{})
	if err == nil {
		c.Plan, err = json.Marshal(g)
	}
	return c, err
}

// gridOf reads a stored grid, without its secret.
func gridOf(c Content) (*grid, error) {
	var g grid
	if err := json.Unmarshal(c.Plan, &g); err != nil {
		return nil, fmt.Errorf("a stored sweep is damaged: %w", err)
	}
	g.Budgets.Migrate(g.MeasuringRules)
	return &g, nil
}

func (g *grid) openSecret(stored []byte, id string, keys seal.Keys) (err error) {
	if len(stored) == 0 {
		return nil
	}
	if stored[0] != '{' {
		if stored, err = keys.Unseal(id, stored); err != nil {
			return err
		}
	}
	return json.Unmarshal(stored, &g.secret)
}

func lanesOf(urls []string) (lanes [][]int) {
	numbers := map[string]int{}
	for i, page := range urls {
		o := weburl.Origin(page)
		if _, known := numbers[o]; !known {
			numbers[o], lanes = len(lanes), append(lanes, nil)
		}
		lanes[numbers[o]] = append(lanes[numbers[o]], i)
	}
	return lanes
}

// sides is how many runs a round has.
func (g *grid) sides() int { return max(1, len(g.Sides), len(g.Variants)) }

func (g *grid) cells() int { return len(g.URLs) * len(g.Columns) * len(g.Users) * g.sides() }

// runs counts those of one side.
func (g *grid) runs() (n int) {
	for _, users := range g.Users {
		n += users * len(g.URLs) * len(g.Columns) * g.Rounds
	}
	return n
}

func (g *grid) layout() Lanes {
	l := Lanes{Browsers: g.Users}
	for _, pages := range g.Lanes {
		l.Turns = append(l.Turns, len(pages)*len(g.Columns)*len(g.Users)*g.Rounds)
	}
	return l
}

// spot is what one turn measures. page is a place in its lane.
type spot struct{ lane, page, column, step, round int }

// spotOf orders a lane's turns so that drift spreads evenly. Every cell has had a round before any has its
// next, and from one turn to the next the page and the column both move on.
func (g *grid) spotOf(t Turn) spot {
	pages, i := len(g.Lanes[t.Lane]), t.Index/len(g.Users)
	s := spot{lane: t.Lane, step: t.Index % len(g.Users), page: i % pages, round: i / pages / len(g.Columns)}
	s.column = (i/pages + s.page + s.round) % len(g.Columns)
	return s
}

// turnOf is the inverse of spotOf.
func (g *grid) turnOf(id string, s spot) Turn {
	n := len(g.Columns)
	pass := s.round*n + ((s.column-s.page-s.round)%n+n)%n
	return Turn{Sweep: id, Lane: s.lane, Index: (pass*len(g.Lanes[s.lane])+s.page)*len(g.Users) + s.step}
}

func (g *grid) url(s spot) string { return g.URLs[g.Lanes[s.lane][s.page]] }

// cell is the place of a spot's cell among keys. Those of its other variants follow it.
func (g *grid) cell(s spot) int {
	return ((g.Lanes[s.lane][s.page]*len(g.Columns)+s.column)*len(g.Users) + s.step) * g.sides()
}

// keys names the cells in the plan's order.
func (g *grid) keys() []results.CellKey {
	keys := make([]results.CellKey, 0, g.cells())
	for _, page := range g.URLs {
		for _, c := range g.Columns {
			for _, c.Name.Users = range g.Users {
				for side := range g.sides() {
					if len(g.Sides) > 0 {
						c.Name.Variant = g.Sides[side].Name
					}
					keys = append(keys, results.CellKey{URL: page, Condition: c.Name})
				}
			}
		}
	}
	return keys
}
