package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
)

// observeCommands are subcommands of session.
func observeCommands() []*cobra.Command {
	return []*cobra.Command{screenshotCommand(), observeCommand()}
}

// artifactCommands are top-level commands.
func artifactCommands() []*cobra.Command {
	artifacts := &cobra.Command{
		Use: "artifact", Short: "Fetch HARs, PDFs and downloads from a running farm", Args: cobra.NoArgs,
		Example: "  slowlane session observe ses_... har\n  slowlane artifact get art_... session.har",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	artifacts.AddCommand(fetchCommand(&cobra.Command{
		Use: "get ID FILE", Short: "Save an artifact as a file", Example: "  slowlane artifact get art_... session.har",
	}, (*client.Client).Artifact))
	return []*cobra.Command{artifacts, stateCommand()}
}

// savedFile is what a command that writes a file prints.
type savedFile struct {
	File    string `json:"file"`
	Bytes   int64  `json:"bytes"`
	Cursor  string `json:"cursor,omitempty"`
	Warning string `json:"warning,omitempty"`
}

// saveFile writes a file that only its owner can read, since it may hold secrets.
// It appears whole or not at all.
func saveFile(path string, content io.Reader) (saved savedFile, err error) {
	unwritable := func(err error) (savedFile, error) {
		return saved, farm.Invalid("%s cannot be written: %v", path, cmp.Or(errors.Unwrap(err), err)).WithHint("Name a file in a directory that you can write to.")
	}
	partial, err := os.CreateTemp(filepath.Dir(path), ".slowlane-")
	if err != nil {
		return unwritable(err)
	}
	defer os.Remove(partial.Name())
	saved.File = path
	saved.Bytes, err = io.Copy(partial, content)
	if err := errors.Join(err, partial.Close()); err != nil {
		return saved, err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return unwritable(err)
	}
	return saved, nil
}

func printSaved(w io.Writer, f savedFile) {
	if fmt.Fprintln(w, f.File); f.Cursor != "" {
		fmt.Fprintf(w, "%s; get the next part with --cursor %s\n", f.Warning, f.Cursor)
	}
}

// fetchCommand makes cmd save what its first argument names in its second.
func fetchCommand(cmd *cobra.Command, fetch func(*client.Client, context.Context, string) (io.ReadCloser, error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (savedFile, error) {
		content, err := fetch(c, ctx, args[0])
		if err != nil {
			return savedFile{}, err
		}
		defer content.Close()
		return saveFile(args[1], content)
	}, printSaved)
}

func screenshotCommand() *cobra.Command {
	var options farm.ObserveOptions
	var out string
	cmd := &cobra.Command{
		Use: "screenshot ID [FILE]", Short: "Save a screenshot of a session's page", Args: cobra.RangeArgs(1, 2),
		Example: "  slowlane session screenshot ses_... --out page.png --full-page",
	}
	f := cmd.Flags()
	f.StringVarP(&out, "out", "o", "screenshot.png", "the file to write, if not given as the argument; .jpg gives a JPEG")
	f.BoolVar(&options.FullPage, "full-page", false, "take the whole page")
	f.StringVar(&options.Target, "target", "", "take one element, by ref or CSS selector")
	f.IntVar(&options.TabID, "tab-id", 0, "the tab; by default the current one")
	f.StringVar(&options.Cursor, "cursor", "", "the next part of a very tall page")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (savedFile, error) {
		if len(args) > 1 {
			out = args[1]
		}
		options.Format = cmp.Or(map[string]string{".jpg": "jpeg", ".jpeg": "jpeg"}[strings.ToLower(filepath.Ext(out))], "png")
		seen, err := c.Observe(ctx, args[0], "screenshot", options)
		if err != nil {
			return savedFile{}, err
		}
		saved, err := saveFile(out, bytes.NewReader(seen.Image.Data))
		saved.Cursor, saved.Warning = seen.Cursor, seen.Warning
		return saved, err
	}, printSaved)
}

func observeCommand() *cobra.Command {
	var options farm.ObserveOptions
	cmd := &cobra.Command{
		Use: "observe ID WHAT", Short: "Read a session's page, logs, requests or timings", Args: cobra.ExactArgs(2),
		Long:    "WHAT is one of: " + strings.Join(farm.ObserveKinds(), ", ") + ".",
		Example: "  slowlane session observe ses_... errors\n  slowlane session observe ses_... network_waterfall --query /api/",
	}
	f := cmd.Flags()
	f.StringVar(&options.Target, "target", "", "a ref or CSS selector, or a request id such as r12")
	f.StringVar(&options.Query, "query", "", "keep only what contains this text")
	f.IntVar(&options.TabID, "tab-id", 0, "one tab")
	f.IntVar(&options.After, "after", 0, "only log entries or requests with a higher number")
	f.IntVar(&options.MaxChars, "max-chars", farm.MaxReplyChars, "the size of a page")
	f.StringVar(&options.Cursor, "cursor", "", "the next page of an earlier reply")
	f.BoolVar(&options.Bodies, "bodies", false, "put response bodies into the HAR")
	f.BoolVar(&options.Secrets, "secrets", false, "show cookies, authorization headers and posted passwords")
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (farm.Observation, error) {
		if args[1] == "screenshot" {
			return farm.Observation{}, farm.Invalid("a screenshot is a file").WithHint("Use slowlane session screenshot.")
		}
		return c.Observe(ctx, args[0], args[1], options)
	}, func(w io.Writer, seen farm.Observation) { fmt.Fprintln(w, inert(seen.String())) })
}

// inert keeps a page's text from sending control sequences to the terminal.
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
