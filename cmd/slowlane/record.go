package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/recording"
	"slowlane/farm/report/auditreport"
	"slowlane/internal/wait"
)

// pageFlags say which page to load, and how, for slowlane record and slowlane experiment.
type pageFlags struct {
	*remote
	req    *recording.Request
	steps  []string
	site   *siteFlags
	tunnel *tunnelFlags
}

func newPageFlags(cmd *cobra.Command, req *recording.Request) *pageFlags {
	p, f := &pageFlags{remote: newRemoteOrPrivate(cmd), req: req}, cmd.Flags()
	conditionFlags(f, &req.Conditions)
	f.StringVar(&req.StateID, "state-id", "", "a saved login state to load the page with")
	number(f, &req.TimeoutS, "timeout-s", "seconds that the page gets to load and go quiet (default 45)")
	stepsFlag(f, &p.steps)
	req.Expect, p.site, p.tunnel = expectFlags(f), newSiteFlags(cmd), newTunnelFlags(cmd, p.remote)
	return p
}

// parse refuses what can be refused without a farm.
func (p *pageFlags) parse(args []string) (err error) {
	if len(args) > 0 {
		p.req.URL, err = args[0], farm.CheckURL(args[0])
	}
	if err == nil {
		p.req.Steps, err = parseSteps(p.steps)
	}
	return cmp.Or(err, p.site.addTo(&p.req.Headers, &p.req.SiteOptions), p.tunnel.check(), p.req.Expect.Check())
}

// reach returns a client of a farm that can reach the page or its recording, until done is called.
func (p *pageFlags) reach(ctx context.Context) (_ *client.Client, done func(), err error) {
	p.keepsLogins = p.req.StateID != ""
	c, closeFarm, err := p.clientOrPrivate(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	leave, err := p.site.reach(ctx, c, p.tunnel, []string{p.req.URL}, &p.req.SiteOptions)
	if err != nil {
		closeFarm()
		return nil, nil, err
	}
	return c, func() {
		leave()
		closeFarm()
	}, nil
}

// ended turns the error of a job that was followed into a command's. If the command was interrupted, it cancels the job.
func ended(ctx context.Context, err error, id string, cancel func(context.Context, string) error) error {
	if ctx.Err() == nil {
		failure := *farm.AsError(err)
		failure.Message = auditreport.Plain(failure.Message) // it may quote the page
		return &failure
	}
	interrupted := farm.Errorf(http.StatusServiceUnavailable, farm.CodeInterrupted, "this command was interrupted")
	ctx, stop := wait.CleanupContext(ctx)
	defer stop()
	if id != "" && cancel(ctx, id) != nil {
		return interrupted.WithHint("%s could not be cancelled, and may go on.", id)
	}
	return interrupted.WithHint("Its work was cancelled, and nothing was saved.")
}

func recordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "record URL", Short: "Record a load, or a journey, as a HAR with bodies", Args: cobra.ExactArgs(1),
		Long: "Record what a site answers a page, so that --replay FILE or --recording-id ID can answer in its place.\n" +
			"It uses the farm at SLOWLANE_URL, which keeps the recording, or else a private one. It exits with 1 for a wrong or broken page.",
		Example: "  slowlane record https://shop.example/ --out shop.har\n  slowlane audit https://shop.example/ --replay shop.har",
	}
	var export recording.ExportRequest
	p := newPageFlags(cmd, &recording.Request{})
	out := cmd.Flags().String("out", "", "the HAR file to write")
	cmd.Flags().BoolVar(&export.Secrets, "secrets", false, "keep cookies, tokens and passwords in that file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out == "" && p.url == "" {
			return farm.Invalid("--out is missing, and a private farm keeps nothing").WithHint("Add --out FILE.har.")
		} else if err := p.parse(args); err != nil {
			return err
		} else if err := prepareOut(filepath.Dir(*out)); *out != "" && err != nil {
			return farm.Invalid("--out: %v", err).WithHint("Name a file in a directory that you may write to.")
		}
		ctx := cmd.Context()
		c, done, err := p.reach(ctx)
		if err != nil {
			return err
		}
		defer done()
		show, stop := showProgress(cmd.ErrOrStderr())
		made, err := c.Record(ctx, *p.req, show)
		stop()
		if err != nil {
			return ended(ctx, err, made.ID, c.DeleteRecording)
		}
		if *out != "" {
			content, mode, err := exportRecording(ctx, c, made.ID, export)
			if err != nil {
				return err
			}
			defer content.Close()
			if _, err := saveFile(*out, content, mode); err != nil {
				return err
			}
		}
		if p.url == "" { // Its id ends with the private farm.
			made.ID, made.RecordingID, made.ExpiresAt = "", "", time.Time{}
		}
		if err := p.print(cmd, made, func(w io.Writer) { printRecording(w, made) }); err != nil || len(made.Problems) == 0 {
			return err
		}
		return exitCode(exitCheckFailed)
	}
	cmd.AddCommand(recordingCommands()...)
	return cmd
}

func exportRecording(ctx context.Context, c *client.Client, id string, req recording.ExportRequest) (io.ReadCloser, fs.FileMode, error) {
	content, err := c.ExportRecording(ctx, id, req)
	if req.Secrets {
		return content, secretFile, err
	}
	return content, ordinaryFile, err
}

func printRecording(w io.Writer, r recording.Recording) {
	fmt.Fprintf(w, "Recorded %s of %s.\n", auditreport.Plural(r.Requests, "request"), auditreport.Plain(r.URL))
	if r.ID != "" {
		fmt.Fprintf(w, "recording_id %s, kept until %s\n", r.ID, r.ExpiresAt.Local().Format(time.DateTime))
	}
	for _, p := range r.Problems {
		fmt.Fprintln(w, auditreport.Plain(p.String()+". "+p.Hint))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(w, "Warning:", auditreport.Plain(warning))
	}
}

func readHAR(path string) ([]byte, error) {
	har, err := readFile(path, replay.MaxHARBytes)
	if err != nil {
		return nil, farm.Invalid("%v", err).WithHint("Name a HAR with bodies, such as one from slowlane record.")
	}
	return har, nil
}

// recordingCommands act on those of a running farm.
func recordingCommands() []*cobra.Command {
	load := clientCommand(&cobra.Command{Use: "import FILE", Short: "Keep a HAR with bodies on the farm", Args: cobra.ExactArgs(1), Example: "  slowlane record import shop.har"},
		func(ctx context.Context, c *client.Client, args []string) (recording.Recording, error) {
			har, err := readHAR(args[0])
			if err != nil {
				return recording.Recording{}, err
			}
			return c.ImportRecording(ctx, bytes.NewReader(har))
		}, printRecording)
	var req recording.ExportRequest
	export := fetchCommand(&cobra.Command{Use: "export ID FILE", Short: "Write a recording as a HAR with bodies", Example: "  slowlane record export rec_... shop.har"},
		func(ctx context.Context, c *client.Client, id string) (io.ReadCloser, fs.FileMode, error) {
			return exportRecording(ctx, c, id, req)
		})
	export.Flags().BoolVar(&req.Secrets, "secrets", false, "keep cookies, tokens and passwords")
	list := clientCommand(&cobra.Command{Use: "list", Short: "List recordings, newest first", Args: cobra.NoArgs, Example: "  slowlane record list"},
		func(ctx context.Context, c *client.Client, _ []string) (recording.RecordingList, error) {
			var req farm.PageRequest
			all, err := allPages(&req.Cursor, func() ([]recording.Recording, string, error) {
				page, err := c.Recordings(ctx, req)
				return page.Recordings, page.Cursor, err
			})
			return recording.RecordingList{Recordings: all}, err
		}, func(w io.Writer, list recording.RecordingList) {
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ID\tREQUESTS\tEXPIRES\tPAGE")
			for _, r := range list.Recordings {
				fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", r.ID, r.Requests, r.ExpiresAt.Format(time.DateOnly), auditreport.Plain(r.URL))
			}
			_ = table.Flush()
		})
	remove := clientCommand(&cobra.Command{Use: "delete ID", Short: "Delete a recording", Args: cobra.ExactArgs(1), Example: "  slowlane record delete rec_..."},
		func(ctx context.Context, c *client.Client, args []string) (map[string]string, error) {
			return map[string]string{"deleted": args[0]}, c.DeleteRecording(ctx, args[0])
		}, func(w io.Writer, reply map[string]string) { fmt.Fprintln(w, "deleted", reply["deleted"]) })
	return []*cobra.Command{load, export, list, remove}
}
