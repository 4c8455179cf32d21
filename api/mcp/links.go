package mcp

import (
	"context"
	"regexp"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm/service"
)

const (
	// linksSince is the first version of the protocol with resource links. An older client fails on a reply that has one.
	linksSince = "2025-06-18"
	maxLinks   = 10
)

var artifactLink = regexp.MustCompile(`https?://[^\s"]+?/v1/artifacts/(\w+)\?link=[\w.]+`)

func takesLinks(req *sdk.CallToolRequest) bool {
	if req.Extra != nil && req.Extra.Header != nil {
		return req.Extra.Header.Get("Mcp-Protocol-Version") >= linksSince
	}
	hello := req.Session.InitializeParams()
	return hello != nil && hello.ProtocolVersion >= linksSince
}

// addLinks adds a resource link for each of the caller's files that a reply names. A page can write
// what looks like such an address, so each link is made anew.
func addLinks(ctx context.Context, s *service.Farm, result *sdk.CallToolResult) {
	var ids []string
	for _, content := range result.Content {
		if reply, isText := content.(*sdk.TextContent); isText {
			for _, match := range artifactLink.FindAllStringSubmatch(reply.Text, maxLinks) {
				if !slices.Contains(ids, match[1]) {
					ids = append(ids, match[1])
				}
			}
		}
	}
	for _, id := range ids[:min(len(ids), maxLinks)] {
		if file, content, err := s.Files.Open(ctx, id); err == nil {
			_ = content.Close() // only its description was wanted
			result.Content = append(result.Content, &sdk.ResourceLink{URI: file.URL, Name: file.Name, MIMEType: file.ContentType, Size: &file.Bytes})
		}
	}
}

func isLink(content sdk.Content) bool {
	_, is := content.(*sdk.ResourceLink)
	return is
}
