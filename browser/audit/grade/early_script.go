package grade

import (
	"maps"
	"slices"

	"slowlane/farm"
)

// Script that runs before the first paint is a finding from minEarlyScripts in all, and a script is
// listed from minEarlyScript. Both are milliseconds.
const minEarlyScripts, minEarlyScript = 300, 50

// ScriptBeforePaint makes a finding of how long each script, by URL, ran before the first paint. It has
// no resources if that was little.
func ScriptBeforePaint(ran map[string]float64) (o farm.Opportunity) {
	for _, url := range slices.Sorted(maps.Keys(ran)) {
		if ran[url] >= minEarlyScript {
			o.Resources = append(o.Resources, farm.OpportunityResource{URL: url, Type: "js", SavingsMS: ran[url]})
			o.SavingsMS += ran[url]
		}
	}
	if o.SavingsMS < minEarlyScripts {
		return farm.Opportunity{}
	}
	o.ID = farm.FindingEarlyScript
	return o
}
