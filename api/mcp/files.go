package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/client"
)

// How long, and up to what size together, the files of private farms are kept. The oldest make room.
const (
	keepFilesFor  = 7 * 24 * time.Hour
	keepFileBytes = 5 << 30
)

// keptFiles is a directory for a private farm's artifacts, whose links would end with it. Any number of
// processes may share one.
type keptFiles string

var unsafeInName = regexp.MustCompile(`[^\pL\d._-]+`)

// localize replaces each link to an artifact in a reply with the path of a copy.
func (dir keptFiles) localize(ctx context.Context, c *client.Client, result *sdk.CallToolResult) {
	links := regexp.MustCompile(regexp.QuoteMeta(c.URL()) + `/v1/artifacts/(\w+)\?link=[\w.]+`)
	var failure error
	for _, content := range result.Content {
		if link, isLink := content.(*sdk.ResourceLink); isLink && links.MatchString(link.URI) {
			if path, err := dir.keep(ctx, c, links.FindStringSubmatch(link.URI)[1], link.URI); err == nil { // The text has the same link, and tells.
				link.URI = (&url.URL{Scheme: "file", Path: path}).String()
			}
		}
		reply, isText := content.(*sdk.TextContent)
		if !isText {
			continue
		}
		reply.Text = links.ReplaceAllStringFunc(reply.Text, func(link string) string {
			path, err := dir.keep(ctx, c, links.FindStringSubmatch(link)[1], link)
			if err != nil {
				failure = err
				return link
			}
			if strings.HasPrefix(reply.Text, "{") {
				quoted, _ := json.Marshal(path) // a string always encodes
				return string(quoted[1 : len(quoted)-1])
			}
			return path
		})
	}
	if failure != nil {
		withNote(result, fmt.Sprintf("A file could not be kept (%v). Its link works until this server ends.", failure))
	}
}

// keepVideos copies those that no reply has named, as of a session that was never closed. Nobody is left to hear of a failure.
func (dir keptFiles) keepVideos(ctx context.Context, c *client.Client) {
	for request := (farm.ListArtifactsRequest{}); ; {
		list, _ := c.Artifacts(ctx, request)
		for _, file := range list.Artifacts {
			if file.Kind == "video" {
				_, _ = dir.keep(ctx, c, file.ID, file.URL)
			}
		}
		if list.Cursor == "" {
			return
		}
		request.Cursor = list.Cursor
	}
}

// keep copies an artifact, unless that has been done.
func (dir keptFiles) keep(ctx context.Context, c *client.Client, id, link string) (string, error) {
	base, err := filepath.Abs(string(dir))
	if err != nil {
		return "", err
	}
	response, err := send(ctx, c, http.MethodGet, link, "")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	_, disposition, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition")) // the id alone is name enough
	path := filepath.Join(base, id+"-"+unsafeInName.ReplaceAllString(disposition["filename"], "_"))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(base, 0o700); err != nil {
		return "", err
	}
	dir.prune()
	mode := os.FileMode(0o666)
	if strings.HasPrefix(disposition["filename"], farm.SecretsPrefix) {
		mode = 0o600
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(base), renameio.WithPermissions(mode))
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := io.Copy(file, response.Body); err != nil {
		return "", err
	}
	return path, file.CloseAtomicallyReplace()
}

func (dir keptFiles) prune() {
	entries, _ := os.ReadDir(string(dir)) // what cannot be listed stays
	var files []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(strings.TrimPrefix(entry.Name(), "."), "art_") {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		total += file.Size()
		if total > keepFileBytes || time.Since(file.ModTime()) > keepFilesFor {
			_ = os.Remove(filepath.Join(string(dir), file.Name()))
		}
	}
}
