package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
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
	}, func(ctx context.Context, c *client.Client, id string) (io.ReadCloser, fs.FileMode, error) {
		name, content, err := c.NamedArtifact(ctx, id)
		if strings.HasPrefix(name, farm.SecretsPrefix) {
			return content, secretFile, err
		}
		return content, ordinaryFile, err
	}))
	return []*cobra.Command{artifacts, stateCommand()}
}

func printSaved(w io.Writer, f savedFile) {
	fmt.Fprintln(w, f.File)
	if f.Cursor != "" {
		fmt.Fprintf(w, "%s; get the next part with --cursor %s\n", f.Warning, f.Cursor)
	}
}

// fetchCommand makes cmd save what its first argument names in its second.
func fetchCommand(cmd *cobra.Command, fetch func(context.Context, *client.Client, string) (io.ReadCloser, fs.FileMode, error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	return clientCommand(cmd, func(ctx context.Context, c *client.Client, args []string) (savedFile, error) {
		content, mode, err := fetch(ctx, c, args[0])
		if err != nil {
			return savedFile{}, err
		}
		defer content.Close()
		return saveFile(args[1], content, mode)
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
	f.BoolVar(&options.Labels, "labels", false, "draw the refs of the controls on it")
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
		saved, err := saveFile(out, bytes.NewReader(seen.Image.Data), ordinaryFile)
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
