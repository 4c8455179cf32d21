package node

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"slowlane/farm"
)

// announce says that the process is up, and where.
func (n *Node) announce(out io.Writer) {
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	base := cmp.Or(string(n.service.Address), n.url)
	say("Slowlane %s is up.", farm.Version)
	if n.api {
		say("  Web      %s/", base)
		say("  REST     %s (see /openapi.json)", base)
		say("  MCP      %s/mcp", base)
		say("  CDP      ws%s/chromium?cpu_rate=4&network=Slow+4G", strings.TrimPrefix(base, "http"))
	}
	if n.worker {
		w := n.pool.Info()
		say("  Worker   %s: %s driver, %s, sandbox %s, %d slots", w.ID, w.Driver, w.Browser, onOff(w.Sandbox), w.Slots)
	}
	say("  Redis    %s", n.redisIs)
	if n.metricsURL != "" {
		say("  Metrics  %s/metrics", n.metricsURL)
	}
	if n.api {
		auth := ""
		if n.token != "" {
			auth = ` -H "Authorization: Bearer $SLOWLANE_TOKEN"`
		}
		say("Try:\n  curl %s/v1/sessions%s -d '{\"device\": \"mobile\", \"cpu_rate\": 4, \"network\": \"Slow 4G\"}'", base, auth)
	}
	_, _ = fmt.Fprintln(out, strings.Join(lines, "\n"))
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
