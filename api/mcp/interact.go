package mcp

import (
	"context"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/service"
)

type interactArguments struct {
	SessionID string `json:"session_id"`
	farm.StepsRequest
}

func interactTools() []tool {
	return []tool{newTool("interact",
		"Act on a page. Batch steps: each waits for its target and for the page to settle; the first failure stops the rest. "+
			"Replies with a new page's snapshot, or the lines that changed.",
		shape{
			docs: map[string]string{
				"steps.target": `Ref (e12), role and exact name (button "Save") or CSS`,
				"steps.value": "navigate, tab_new: URL. fill, type: text. press: Enter, Control+a. select: option. scroll: down, top, px. drag: drop target. " +
					"swipe: left, up. pinch: scale. select_text: text, or first…last. dialog: accept, dismiss, prompt text. wait: ms, text, !text, hidden. eval: JS",
				"steps.at": "CSS px from the corner of the target, or else the viewport. Also to, path", "steps.pointer": "touch on a phone",
				"query":       "Only lines with this text; a|b",
				"profile":     "Why is it slow? Names the functions, with file and line",
				"request_key": "A retry with the same key acts once",
			},
			hidden:   []string{"steps.files.base64", "source_maps"},
			required: []string{"steps", "steps.action"},
		}, runInteract)}
}

func runInteract(ctx context.Context, s *service.Farm, in interactArguments) (*sdk.CallToolResult, error) {
	if err := needSession(in.SessionID); err != nil {
		return nil, err
	}
	done, err := s.Drive.Steps(ctx, in.SessionID, in.StepsRequest)
	if err != nil {
		return nil, err
	}
	if done.Err() == nil {
		return text(strings.TrimSpace(done.String() + "\n" + done.Durations())), nil
	}
	// The error reads as any other; what the steps before it changed follows.
	result := failure(done.Err())
	if news := done.News(); news != "" {
		result.Content = append(result.Content, &sdk.TextContent{Text: news})
	}
	return result, nil
}
