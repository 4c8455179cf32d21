package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/spf13/cobra"

	"slowlane/cmd/slowlane/connect"
	"slowlane/farm"
)

func connectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect [flags] [-- COMMAND]",
		Short: "Make a session look like a local Chrome's debugging port, until it or COMMAND ends",
		Example: "  slowlane connect --device mobile --cpu-rate 4 --network 'Slow 4G'\n" +
			"  slowlane connect --network 'Slow 4G' --tunnel 3000 -- npx playwright test",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("put -- before the command %q", args[0])
			}
			return nil
		},
	}
	var req farm.OpenRequest
	f := cmd.Flags()
	conditionFlags(f, &req.Conditions)
	port := f.Int("port", 9222, "the port on 127.0.0.1; 0 picks a free one")
	f.StringVar(&req.URL, "url", "", "the page to load in the first tab")
	number(f, &req.TTLS, "ttl-s", "seconds until a session ends (default the longest that the token allows)")
	f.StringToStringVar(&req.Labels, "label", nil, "a note of your own, as NAME=VALUE")
	f.StringVar(&req.StateID, "state-id", "", "a saved login state to start with")
	f.BoolVar(&req.ReserveCPU, "reserve-cpu", false, "start only when a session's CPU share is free, and keep it free")
	r := newRemoteOrPrivate(cmd)
	site, tunnel := newSiteFlags(cmd), newTunnelFlags(cmd, r)
	cmd.RunE = func(cmd *cobra.Command, command []string) error {
		if err := cmp.Or(site.addTo(&req.Headers, &req.SiteOptions), tunnel.check()); err != nil {
			return err
		}
		if len(command) > 0 && req.URL == "" && req.Site().HasCredentials() { // The order of its tests would choose who gets them.
			return farm.Invalid("with a command, --auth and --header need --url").WithHint("Name the site that they are for, as in --url https://staging.shop.example/.")
		}
		listener, err := connect.Listen(*port)
		if err != nil {
			return err
		}
		defer listener.Close()
		r.keepsLogins = req.StateID != ""
		// A private farm outlasts a signal, for as long as the command does.
		c, done, err := r.clientOrPrivate(context.WithoutCancel(cmd.Context()), false)
		if err != nil {
			return err
		}
		defer done()
		leave, err := site.reach(cmd.Context(), c, tunnel, []string{req.URL}, &req.SiteOptions)
		if err != nil {
			return err
		}
		defer leave()
		notes := log.New(cmd.ErrOrStderr(), "slowlane: ", 0)
		code, err := connect.Run(cmd.Context(), listener, connect.Options{
			Client: c, Request: req, Command: command, Notes: notes,
			Ready: func(e connect.Endpoint) {
				switch {
				case r.asJSON:
					_ = json.NewEncoder(cmd.OutOrStdout()).Encode(e)
				case len(command) > 0: // The output is the command's.
					notes.Print("listening on ", e.URL)
				default:
					fmt.Fprintf(cmd.OutOrStdout(), "session %s is at %s until you press Ctrl-C\n", e.SessionID, e.URL)
				}
			},
		})
		if err == nil && code != 0 {
			return exitCode(code)
		}
		return err
	}
	return cmd
}
