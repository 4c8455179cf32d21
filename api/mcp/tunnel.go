package mcp

import "context"

// useTunnel gives this process's tunnel to a call that starts browsers, and reports whether it did.
func useTunnel(ctx context.Context, to Farm, tool string, arguments map[string]any) (changed bool, err error) {
	if to.TunnelID == "" || !startsBrowsers(tool, arguments) || isSet(arguments["tunnel_id"]) {
		return false, nil
	}
	arguments["tunnel_id"] = to.TunnelID
	if tool != "sweep" || !isSet(arguments["sitemap"]) {
		return true, nil
	}
	plan := decodeArguments[sweepArguments](arguments).Plan
	if valid := plan.Check() == nil; plan.Sitemap == "" || !valid { // The farm says what is wrong.
		return true, nil
	}
	if err := plan.FetchLocalSitemap(ctx, to.TunnelPorts); err != nil {
		return false, err
	}
	arguments["urls"], arguments["sitemap"] = plan.URLs, plan.Sitemap
	return true, nil
}

// startsBrowsers reports whether a call opens a session, or measures on browsers of its own.
func startsBrowsers(tool string, arguments map[string]any) bool {
	auditsURL := tool == auditTool && !isSet(arguments["session_id"]) && isSet(arguments["url"])
	return auditsURL || tool == experimentTool && arguments["action"] != "cancel" || tool == "session" && arguments["action"] == "open" || tool == "sweep" && arguments["action"] == "start"
}
