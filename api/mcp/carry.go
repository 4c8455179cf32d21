package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"slowlane/emulation"
	"slowlane/farm"
)

// conditionGroups are fields that set the same thing, in a session's conditions or in a sweep's plan.
// A call that names one field of a group takes none of that group from the default session.
var conditionGroups = [][]string{
	{"cpu_rate", "cpu_tier", "cpu_rates", "cpu_tiers"},
	{"network", "offline", "custom_network", "networks", "custom_networks"},
	{"device", "devices"},
}

// dependentConditions are fields that a call also takes from the default session only if it names none of their causes.
var dependentConditions = map[string][]string{
	"viewport": {"device", "devices"}, "user_agent": {"device", "devices"}, "jitter_ms": {"network_engine"},
}

// carryConditions gives a call that starts a browser of its own the conditions that the agent has set, where
// the call names no others. It returns a line for the agent, if conditions were carried over or left behind.
func (h *heldSessions) carryConditions(tool string, arguments map[string]any) (note string) {
	from := h.current()
	opens := tool == "session" && arguments["action"] == "open"
	measures := !opens && startsBrowsers(tool, arguments)
	switch closed := h.lastClosed(); {
	case !opens && !measures:
		return ""
	case measures && closed.hasConditions():
		return fmt.Sprintf("The conditions of session %s do not apply, as it was closed.", closed.id)
	case opens && !from.implicit && !from.lost:
		if from.hasConditions() && !namesConditions(arguments) {
			return fmt.Sprintf("This session has no conditions; those of session %s stay with that one.", from.id)
		}
		return ""
	}
	if carried := conditionsLeftOpen(from.request.Conditions, arguments); len(carried) > 0 {
		maps.Copy(arguments, carried)
		listed, _ := json.Marshal(carried) // they came from JSON
		note = fmt.Sprintf("Conditions taken from session %s: %s.", from.id, listed)
	}
	if from.tabsDiffer {
		note += " The conditions of single tabs do not apply."
	}
	if from.request.StateID != "" && !isSet(arguments["state_id"]) {
		note += fmt.Sprintf(" The login of session %s does not apply: pass state_id %s for that.", from.id, from.request.StateID)
	}
	site := from.request.Site()
	site.TunnelID = "" // Every call gets that.
	if measures && !site.IsEmpty() {
		note += fmt.Sprintf(" The auth, headers, certificates, hosts and rules of session %s do not apply: give them again, or audit with its session_id.", from.id)
	}
	return note
}

// conditionsLeftOpen returns, as arguments, those of the conditions on which a call's arguments say nothing.
func conditionsLeftOpen(c emulation.Conditions, arguments map[string]any) (open map[string]any) {
	data, _ := json.Marshal(c) // they came from JSON
	_ = json.Unmarshal(data, &open)
	maps.DeleteFunc(open, func(field string, _ any) bool {
		rivals := append([]string{field}, dependentConditions[field]...)
		for _, group := range conditionGroups {
			if slices.Contains(group, field) {
				rivals = group
			}
		}
		return slices.ContainsFunc(rivals, func(rival string) bool { return isSet(arguments[rival]) })
	})
	return open
}

func namesConditions(arguments map[string]any) bool {
	return slices.ContainsFunc(farm.Fields(reflect.TypeFor[emulation.Conditions]()), func(f farm.Field) bool { return isSet(arguments[f.Name]) })
}

// isSet tells an argument from the placeholders that some clients send for every field of a schema.
func isSet(argument any) bool {
	list, isList := argument.([]any)
	return argument != nil && argument != "" && (!isList || len(list) > 0)
}
