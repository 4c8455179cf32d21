package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/sweep/results"
)

// sweepOutput is where a sweep's results go.
type sweepOutput struct {
	*remote
	// endsWithCommand says that the sweep needs this process, for its private farm or its tunnel.
	endsWithCommand bool
	out, formatName string
	format          sweepreport.Format
}

func (o *sweepOutput) flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.out, "out", "", "a directory for report.html, results.json, runs.csv, junit.xml and each cell's audit")
	cmd.Flags().StringVar(&o.formatName, "format", "", "what to print: text (the default), markdown, json, csv, junit or html")
}

// prepare finds out before the sweep whether its results can be written. undo removes --out if it was
// made here and has stayed empty.
func (o *sweepOutput) prepare() (undo func(), err error) {
	if o.asJSON && o.formatName != "" && o.formatName != "json" {
		return nil, farm.Invalid("--json and --format %.40s disagree", o.formatName).WithHint("Give one of the two.")
	} else if o.asJSON {
		o.formatName = "json"
	}
	if o.format, err = sweepreport.Lookup(cmp.Or(o.formatName, "text")); err != nil {
		return nil, err
	}
	return makeOut(o.out)
}

// write prints a sweep's results so far, and saves them to --out.
func (o *sweepOutput) write(ctx context.Context, cmd *cobra.Command, c *client.Client, id string) (*results.Results, error) {
	r, err := c.SweepResults(ctx, id)
	if err != nil {
		return nil, err
	}
	if unsaved := o.placeAudits(ctx, c, r); unsaved > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "%d audits could not be saved; they may have expired.\n", unsaved)
	}
	var saveErr error
	where := "Add --out DIR to keep the HTML report and the runs."
	if o.out != "" {
		where, saveErr = o.save(r)
	}
	if err := errors.Join(saveErr, o.format.Write(cmd.OutOrStdout(), r)); err != nil {
		return nil, farm.Errorf(http.StatusInternalServerError, farm.CodeNotSaved, "%v", err).WithHint("Check the disk and --out.")
	}
	fmt.Fprintln(cmd.ErrOrStderr(), where)
	return r, nil
}

// placeAudits saves the cells' audits beside the report and links to them there. Links to a private farm
// would lead nowhere.
func (o *sweepOutput) placeAudits(ctx context.Context, c *client.Client, r *results.Results) (unsaved int) {
	for i, cell := range r.Cells {
		for j := range cell.Runs {
			run := &cell.Runs[j]
			if run.AuditID == "" || o.out == "" && o.url != "" {
				continue
			}
			run.AuditURL = ""
			if name := fmt.Sprintf("audits/%d-%d.html", i+1, j+1); o.out == "" {
				run.AuditID = ""
			} else if os.MkdirAll(filepath.Join(o.out, "audits"), 0o777) == nil && saveArtifact(ctx, c, run.AuditID, filepath.Join(o.out, name)) == nil {
				run.AuditURL = name
			} else {
				unsaved++
			}
		}
	}
	return unsaved
}

func (o *sweepOutput) save(r *results.Results) (where string, err error) {
	var names []string
	for _, format := range sweepreport.Files() {
		var content bytes.Buffer
		if err := format.Write(&content, r); err != nil {
			return "", err
		}
		if _, err := saveFile(filepath.Join(o.out, format.FileName), &content, ordinaryFile); err != nil {
			return "", err
		}
		names = append(names, format.FileName)
	}
	if _, err := os.Stat(filepath.Join(o.out, "audits")); err == nil {
		names = append(names, "audits/")
	}
	return fmt.Sprintf("Saved in %s: %s", o.out, strings.Join(names, ", ")), nil
}

// verdictOf is the exit code of a sweep that has ended.
func verdictOf(r *results.Results) error {
	switch {
	case r.State != farm.SweepDone:
		return exitCode(exitFarmFailed)
	case len(r.Unchecked) > 0 || r.Comparison != nil && !r.Comparison.Passed || slices.ContainsFunc(r.Cells, failedItsCheck):
		return exitCode(exitCheckFailed)
	case !r.Summary.Passed:
		return exitCode(exitFarmFailed)
	}
	return nil
}

// failedItsCheck tells a cell whose page or budget is at fault from one that could not be measured at all.
func failedItsCheck(c results.Cell) bool {
	missed := slices.ContainsFunc(c.Verdicts, func(v results.Verdict) bool { return !v.Met })
	return missed || len(c.Problems) > 0 || c.Valid > 0 && c.PageFailures() > 0
}
