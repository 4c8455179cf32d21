package farm

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestBadStepsAreRefusedByName(t *testing.T) {
	const first = `{"action": "reload"}, `
	for body, want := range map[string]string{
		`{}`: "steps has 0 entries",
		`{"steps": [` + strings.Repeat(first, MaxSteps) + `{"action": "reload"}]}`: "steps has 51 entries",
		`{"steps": [` + first + `{"action": "clik"}]}`:                             `step 2 (clik): there is no such action Did you mean "click"?`,
		`{"steps": [{"action": "click", "ref": "e1"}]}`:                            `unknown field "steps[0].ref"`,
		`{"steps": [{"action": "click"}]}`:                                         "target is missing",
		`{"steps": [{"action": "navigate", "target": "http://a.test/"}]}`:          "goes in value",
		`{"steps": [{"action": "navigate", "value": "file:///a.html"}]}`:           "not an http(s) URL",
		`{"steps": [{"action": "tab_new", "value": "javascript:1"}]}`:              "not an http(s) URL",
		`{"steps": [{"action": "select", "target": "e1", "value": ["a"]}]}`:        "separate them with |",
		`{"steps": [{"action": "wait", "timeout_ms": -1}]}`:                        "timeout_ms is -1",
		`{"steps": [{"action": "wait"}], "max_chars": 40001}`:                      "max_chars is 40001",
		`{"steps": [{"action": "wait"}], "snapshot": "all"}`:                       "changes, page, none",
		`{"steps": [{"action": "upload", "target": "e1", "value": "/a.txt"}]}`:     "go in files",
		`{"steps": [{"action": "upload", "target": "e1"}]}`:                        "files has 0 entries",

		`{"steps": [{"action": "fill", "target": "e1", "at": {"x": 1, "y": 1}}]}`:                           "it takes no at",
		`{"steps": [{"action": "click", "at": {"x": 1e9, "y": 1}}]}`:                                        "too far away",
		`{"steps": [{"action": "click", "target": "e1", "pointer": "pen"}]}`:                                "pointer is",
		`{"steps": [{"action": "drag", "at": {"x": 1, "y": 1}}]}`:                                           "value is missing",
		`{"steps": [{"action": "drag", "to": {"x": 1, "y": 1}}]}`:                                           "target is missing",
		`{"steps": [{"action": "swipe", "target": "e1"}]}`:                                                  "either value or to",
		`{"steps": [{"action": "upload", "target": "e1", "files": [{"name": "../a"}]}]}`:                    "not a file name",
		`{"steps": [{"action": "upload", "target": "e1", "files": [{"text": "a", "artifact_id": "art"}]}]}`: "two contents",
	} {
		var request StepsRequest
		err := Decode([]byte(body), &request)
		if err == nil {
			err = request.Validate()
		}
		if err == nil {
			t.Errorf("%.100s was accepted", body)
		} else if e := AsError(err); e.Status != 400 || !strings.Contains(e.Message+" "+e.Hint, want) {
			t.Errorf("%.100s: got %+v, want %q", body, *e, want)
		}
	}
}

func TestStepValueMayBeANumberOrBoolean(t *testing.T) {
	var request StepsRequest
	err := Decode([]byte(`{"steps": [{"action": "wait", "value": 250}, {"action": "dialog", "value": false}, {"action": "wait", "value": null}]}`), &request)
	if err != nil || request.Validate() != nil || request.Steps[0].Value != "250" || request.Steps[1].Value != "false" || request.Steps[2].Value != "" {
		t.Errorf("got %+v, %v", request, err)
	}
}

func TestEveryActionOfTheSchemaHasAShape(t *testing.T) {
	if listed, shaped := slices.Sorted(slices.Values(StepActions())), slices.Sorted(maps.Keys(stepShapes)); !slices.Equal(listed, shaped) {
		t.Errorf("Step.Action lists %q, and stepShapes has %q", listed, shaped)
	}
}
