// Slowlane is a self-hosted farm of throttled, single-use headless Chromes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/farm"
)

// Exit codes.
const (
	exitCheckFailed = 1 // a budget or a comparison
	exitBadInput    = 2
	exitFarmFailed  = 3
)

// exitCode is an error that has been reported already, and only sets the exit code.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

func main() { os.Exit(run()) }

func run() int {
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	started := false
	root := rootCommand()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		started = true
		return readEnvironment(cmd.Flags())
	}
	cmd, err := root.ExecuteContextC(ctx)
	if code, reported := errors.AsType[exitCode](err); reported || err == nil {
		return int(code)
	}
	if !started { // cobra refused the command line
		err = farm.Invalid("%v", err).WithHint("See %s --help.", cmd.CommandPath())
	}
	e := farm.AsError(err)
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		_ = printJSON(os.Stdout, e)
	}
	fmt.Fprintf(os.Stderr, "slowlane: %s\n%s\n", e.Message, e.Hint)
	if e.Status >= http.StatusBadRequest && e.Status < http.StatusInternalServerError && e.Status != http.StatusTooManyRequests && e.Status != http.StatusUnprocessableEntity {
		return exitBadInput
	}
	return exitFarmFailed
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "slowlane", Short: "A farm of throttled, single-use headless Chromes", Version: farm.Version,
		Example:      "  slowlane up\n  slowlane session open --device mobile --cpu-rate 4 --network 'Slow 4G'",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(upCommand(), apiCommand(), workerCommand(), agentCommand(), mcpCommand(), sessionCommand(), doctorCommand(), versionCommand())
	root.AddCommand(connectCommand(), recordCommand(), experimentCommand(), monitorCommand())
	root.AddCommand(auditCommands()...)
	root.AddCommand(sweepCommands()...)
	root.AddCommand(compareCommands()...)
	root.AddCommand(tokenCommands()...)
	root.AddCommand(artifactCommands()...)
	return root
}

// fromEnvironment is the annotation of a flag that a variable can set too.
const fromEnvironment = "variable"

// withVariables defines flags that SLOWLANE_* variables can also set.
func withVariables(cmd *cobra.Command, define ...func(*pflag.FlagSet)) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, d := range define {
		d(flags)
	}
	flags.VisitAll(func(f *pflag.Flag) {
		variable := "SLOWLANE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if f.Name == "farm" {
			variable = "SLOWLANE_URL"
		}
		f.Usage += " [$" + variable + "]"
		f.Annotations = map[string][]string{fromEnvironment: {variable}}
	})
	cmd.Flags().AddFlagSet(flags)
}

func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		for _, variable := range f.Annotations[fromEnvironment] {
			if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !f.Changed && f.Value.Set(value) != nil {
				form := map[string]string{"duration": " Write it as 90s, 15m or 4h.", "bool": " Write true or false."}[f.Value.Type()]
				err = farm.Invalid("%s is not a valid %s", variable, f.Value.Type()).WithHint("It is --%s: %s.%s", f.Name, f.Usage, form)
			}
		}
	})
	return err
}

func printJSON(w io.Writer, v any) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(v)
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Example: "  slowlane version --json"}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"version": farm.Version, "go": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "slowlane", farm.Version, runtime.Version(), platform)
		return err
	}
	return cmd
}
