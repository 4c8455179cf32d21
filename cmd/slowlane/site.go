package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/cmd/slowlane/node"
	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/sweep"
	"slowlane/internal/plaintext"
	"slowlane/internal/wait"
)

// siteFlags say how to reach a site.
type siteFlags struct {
	headers, headerHosts, hosts, rules []string
	auth, caCert                       string
	ignoreCertErrors                   bool
	// har is the content of the file replay.
	recordingID, replay string
	har                 []byte
}

func newSiteFlags(cmd *cobra.Command) *siteFlags {
	s, f := &siteFlags{}, cmd.Flags()
	f.StringArrayVar(&s.headers, "header", nil, "'NAME: VALUE' for the page's own origin, or @FILE with one a line; repeatable")
	f.StringSliceVar(&s.headerHosts, "header-hosts", nil, "more hosts that --header, --auth and --ignore-cert-errors are for, such as '*.shop.example'")
	withVariables(cmd, func(f *pflag.FlagSet) { f.StringVar(&s.auth, "auth", "", "USER:PASSWORD for the page's own origin") })
	f.StringVar(&s.caCert, "ca-cert", "", "a PEM file of more certificate authorities to trust")
	f.BoolVar(&s.ignoreCertErrors, "ignore-cert-errors", false, "accept any certificate from the page's own origin")
	f.StringSliceVar(&s.hosts, "hosts", nil, "where to connect in place of a host, as shop.example=10.0.0.7:8443; repeatable")
	rulesFlag(f, &s.rules)
	if cmd.Name() != "record" {
		f.StringVar(&s.replay, "replay", "", "a HAR with bodies that answers in the site's place")
		f.StringVar(&s.recordingID, "recording-id", "", "a recording on the farm that answers in the site's place")
	}
	return s
}

func (s *siteFlags) replays() bool { return s.replay+s.recordingID != "" }

// upload gives the farm the file of --replay, which o then names, until remove is called.
func (s *siteFlags) upload(ctx context.Context, c *client.Client, notes io.Writer, o *farm.SiteOptions) (remove func(), err error) {
	if s.replay == "" {
		return func() {}, nil
	}
	kept, err := c.ImportRecording(ctx, bytes.NewReader(s.har))
	if err != nil {
		return nil, farm.At(err, "%s", s.replay)
	}
	for _, warning := range kept.Warnings {
		fmt.Fprintln(notes, "Warning:", auditreport.Plain(warning))
	}
	o.RecordingID = kept.ID
	return func() {
		ctx, cancel := wait.CleanupContext(ctx)
		defer cancel()
		_ = c.DeleteRecording(ctx, kept.ID) // else it expires
	}, nil
}

// reach gives a farm its way to some pages, until leave is called: their recording, or else a tunnel if they need one.
func (s *siteFlags) reach(ctx context.Context, c *client.Client, t *tunnelFlags, pages []string, o *farm.SiteOptions) (leave func(), err error) {
	if s.replays() {
		return s.upload(ctx, c, t.notes(), o)
	}
	if err := t.imply(ctx, c, pages, o.Hosts); err != nil {
		return nil, err
	}
	o.TunnelID, leave, err = t.open(ctx, c)
	return leave, err
}

func (s *siteFlags) addRecording(o *farm.SiteOptions) (err error) {
	if s.replay != "" && s.recordingID != "" {
		return farm.Invalid("--replay and --recording-id cannot go together").WithHint("Give one of the two.")
	} else if s.replay != "" {
		s.har, err = readHAR(s.replay)
	}
	o.RecordingID = cmp.Or(s.recordingID, o.RecordingID)
	return farm.At(err, "--replay")
}

func rulesFlag(f *pflag.FlagSet, into *[]string) {
	f.StringArrayVar(into, "rules", nil, "a YAML or JSON file of rules, or one written out, as '{match: third-party, block: true}'; repeatable")
}

// addTo puts what the flags say on top of a request's own headers and options.
func (s *siteFlags) addTo(headers *map[string]string, o *farm.SiteOptions) error {
	given, err := parseHeaders(s.headers)
	if err != nil {
		return err
	}
	for name := range given {
		maps.DeleteFunc(*headers, func(other, _ string) bool { return strings.EqualFold(name, other) })
	}
	maps.Copy(given, *headers)
	*headers, o.HeaderHosts, o.IgnoreCertErrors = given, append(o.HeaderHosts, s.headerHosts...), o.IgnoreCertErrors || s.ignoreCertErrors
	rules, err := parseRules(s.rules)
	o.Rules = append(rules, o.Rules...)
	if err := cmp.Or(err, s.addAuth(o), s.addAuthorities(o), s.addHosts(o), s.addRecording(o)); err != nil {
		return err
	}
	return farm.Site{Headers: *headers, SiteOptions: *o}.Check()
}

func (s *siteFlags) addAuth(o *farm.SiteOptions) error {
	username, password, paired := strings.Cut(s.auth, ":")
	if paired {
		o.Auth = &farm.Auth{Username: username, Password: password}
	} else if s.auth != "" {
		return farm.Invalid("--auth has no colon").WithHint("Write it as USER:PASSWORD.")
	}
	return nil
}

func (s *siteFlags) addAuthorities(o *farm.SiteOptions) error {
	if s.caCert == "" {
		return nil
	}
	text, err := node.ReadAuthorities("--ca-cert", s.caCert)
	o.CACert += "\n" + text
	return err
}

func (s *siteFlags) addHosts(o *farm.SiteOptions) error {
	for _, pair := range s.hosts {
		name, address, paired := strings.Cut(pair, "=")
		if !paired {
			return farm.Invalid("--hosts %.100q has no =", pair).WithHint("Write it as shop.example=10.0.0.7:8443.")
		}
		if o.Hosts == nil {
			o.Hosts = map[string]string{}
		}
		o.Hosts[strings.TrimSpace(name)] = address
	}
	return nil
}

func parseRules(given []string) ([]farm.Rule, error) {
	return parseLists("--rules", given, sweep.ParseRules)
}

// parseLists reads each value of a flag, which is a file's name unless it begins as a list or an entry does.
func parseLists[T any](flag string, given []string, parse func([]byte) ([]T, error)) (all []T, err error) {
	for _, text := range given {
		place, data := flag, []byte(strings.TrimSpace(text))
		if len(data) == 0 || data[0] != '[' && data[0] != '{' {
			place = strings.TrimPrefix(text, "@")
			if data, err = readFile(place, sweep.MaxPlanBytes); err != nil {
				return nil, farm.Invalid("%s: %v", flag, err).WithHint("Name a YAML or JSON file with a list of %s.", flag[2:])
			}
		}
		entries, err := parse(data)
		if err != nil {
			return nil, farm.At(err, "%s", place)
		}
		all = append(all, entries...)
	}
	return all, nil
}

const maxHeaderFile = 1 << 20

// parseHeaders never quotes a header: it may be a secret.
func parseHeaders(given []string) (map[string]string, error) {
	headers := map[string]string{}
	for _, text := range given {
		lines := []string{text}
		if path, ok := strings.CutPrefix(text, "@"); ok {
			data, err := readFile(path, maxHeaderFile)
			if err != nil {
				return nil, farm.Invalid("--header: %v", err).WithHint("Name a file with one NAME: VALUE a line.")
			}
			lines = strings.FieldsFunc(string(plaintext.Decode(data)), func(r rune) bool { return r == '\n' || r == '\r' })
			lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
			if len(lines) == 0 {
				return nil, farm.Invalid("--header: %s is empty", path).WithHint("Write one NAME: VALUE a line, or leave the flag out.")
			}
		}
		for _, line := range lines {
			name, value, ok := strings.Cut(line, ":")
			name = strings.TrimSpace(name)
			if _, twice := headers[name]; !ok || twice {
				return nil, farm.Invalid("header %d has no colon, or repeats a name", len(headers)+1).WithHint("Write each once, as --header 'X-Token: abc'.")
			}
			if !utf8.ValidString(line) {
				return nil, farm.Invalid("header %d is not UTF-8 text", len(headers)+1).WithHint("Save the file as UTF-8.")
			}
			headers[name] = strings.TrimSpace(value)
		}
	}
	return headers, farm.CheckHeaders(headers)
}
