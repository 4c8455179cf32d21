package farm

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Action is a step as the action log keeps it.
type Action struct {
	Seq     int       `json:"seq" doc:"Its place in the log, from 1"`
	Time    time.Time `json:"time"`
	TabID   int       `json:"tab_id"`
	URL     string    `json:"url" doc:"The page on which the step began"`
	Action  string    `json:"action"`
	Element string    `json:"element,omitempty" doc:"The target in words"`
	Locator Locator   `json:"locator,omitempty"`
	To      Locator   `json:"to,omitempty" doc:"Where a drag ended"`
	Value   string    `json:"value,omitempty" doc:"Passwords are masked"`
	Files   []string  `json:"files,omitempty" doc:"The names of uploaded files"`
	Error   string    `json:"error,omitempty" doc:"The code of its failure"`
	// Took is known only within the lease agent.
	Took time.Duration `json:"-"`
}

// String is the action in one line.
func (a Action) String() string {
	s := strings.TrimSpace(fmt.Sprintf("%d. tab %d %s %s", a.Seq, a.TabID, a.Action, a.Element))
	for _, value := range append([]string{a.Value}, a.Files...) {
		if value != "" {
			s += " " + strconv.Quote(value)
		}
	}
	if a.Error != "" {
		s += " failed: " + a.Error
	}
	return s
}

// Locator finds an element in any copy of its page. Each hop but the last
// ends at a frame or a shadow host, inside which the next one starts.
type Locator []Hop

// Hop singles out one element of a document or shadow root.
type Hop struct {
	CSS   string `json:"css" doc:"Its tag and the attributes that outlive a reload"`
	Text  string `json:"text,omitempty" doc:"Its label"`
	Near  string `json:"near,omitempty" doc:"The text of its row or surroundings"`
	Index int    `json:"index,omitempty" doc:"Its place among those that are alike in all else, from 0"`
	Of    int    `json:"of,omitempty" doc:"How many are alike"`
}
