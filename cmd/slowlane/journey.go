package main

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/sweep"
	"slowlane/internal/wait"
)

// sourceMaps are those of --source-maps.
type sourceMaps struct {
	// ids are of artifacts, and archive is a zip of the local files, or nil.
	ids     []string
	archive []byte
}

// readSourceMaps takes directories, files, and the ids of artifacts.
func readSourceMaps(given []string) (maps sourceMaps, err error) {
	var packed bytes.Buffer
	out, count := zip.NewWriter(&packed), 0
	for _, root := range given {
		if _, err := os.Stat(root); err != nil && strings.HasPrefix(root, "art_") {
			maps.ids = append(maps.ids, root)
			continue
		}
		before := count
		err := filepath.WalkDir(root+trailingSlash(root), func(path string, entry fs.DirEntry, err error) error {
			switch name := strings.ToLower(path); {
			case err != nil:
				return err
			case entry.IsDir() && entry.Name() == "node_modules":
				return fs.SkipDir
			case entry.IsDir() || path != root && (!strings.HasSuffix(name, ".map") || strings.HasSuffix(name, ".css.map")):
				return nil
			}
			count++
			return addFile(out, path, &packed)
		})
		if err != nil {
			return maps, farm.Invalid("--source-maps: %v", err).WithHint("Name the directory that your build writes its .map files to.")
		} else if count == before {
			return maps, farm.Invalid("--source-maps: %s has no .map file of a script", root).WithHint("Turn source maps on in the build. They may be hidden ones.")
		}
	}
	if count > 0 {
		err = out.Close()
		maps.archive = packed.Bytes()
	}
	return maps, err
}

// trailingSlash makes a walk enter a root that is a link to a directory.
func trailingSlash(root string) string {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		return "/"
	}
	return ""
}

func addFile(out *zip.Writer, path string, packed *bytes.Buffer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Only the last directories can tell two maps of one name apart, and the rest are nobody's business.
	parts := strings.Split(filepath.ToSlash(filepath.Clean(path)), "/")
	entry, err := out.Create(strings.TrimLeft(strings.Join(parts[max(0, len(parts)-4):], "/"), "./"))
	if err == nil {
		_, err = io.Copy(entry, file)
	}
	if err == nil && packed.Len() > farm.MaxSourceMapBytes {
		return farm.ErrSourceMapsTooLarge
	}
	return err
}

// upload returns the ids of all the maps. What it has stored stays until remove is called.
func (m sourceMaps) upload(ctx context.Context, c *client.Client) (ids []string, remove func(), err error) {
	if m.archive == nil {
		return m.ids, func() {}, nil
	}
	stored, err := c.Upload(ctx, farm.UploadRequest{Name: "source-maps.zip"}, "application/zip", bytes.NewReader(m.archive))
	if err != nil {
		return nil, nil, farm.At(err, "--source-maps")
	}
	return append(m.ids, stored.ID), func() {
		ctx, cancel := wait.CleanupContext(ctx)
		defer cancel()
		_ = c.DeleteArtifact(ctx, stored.ID) // else it expires
	}, nil
}

func stepsFlag(f *pflag.FlagSet, into *[]string) {
	f.StringArrayVar(into, "steps", nil, "a YAML or JSON file of steps to take after the load, or one written out, as '{action: click, target: \"#buy\"}'; repeatable")
}

func parseSteps(given []string) ([]farm.Step, error) {
	steps, err := parseLists("--steps", given, sweep.ParseSteps)
	if err != nil {
		return nil, err
	}
	return steps, farm.CheckJourney(steps)
}
