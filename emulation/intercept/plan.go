package intercept

import (
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
)

// Config is what is asked of a browser's connections.
type Config struct {
	// Sites add up. Where they differ the later one wins, and its rules come first.
	Sites []Site
	// FarmCA holds the authorities that the whole farm trusts, as PEM.
	FarmCA string
	// Replay, if set, answers in the place of every site. Otherwise Record, if set, gets what the sites answer.
	Replay *replay.Recording
	Record *replay.Recorder
}

// Site is what one caller has asked for, with the page whose origin its credentials are for.
type Site struct {
	farm.Site
	// Page is "" until Interceptor.Bind.
	Page string
}

// IsEmpty reports whether c asks for nothing.
func (c Config) IsEmpty() bool {
	return c.FarmCA == "" && c.Replay == nil && c.Record == nil && !slices.ContainsFunc(c.Sites, func(s Site) bool { return !s.IsEmpty() })
}

func (s Site) covers(o origin) bool {
	return farm.HeaderScope{Page: s.Page, Hosts: s.HeaderHosts}.Covers(o.url().String())
}

// origin is what a connection is for.
type origin struct {
	farm.Place
	secure bool
}

func (o origin) hostPort() string { return net.JoinHostPort(o.Host, strconv.Itoa(int(o.Port))) }

func (o origin) url() *url.URL {
	if o.secure {
		return &url.URL{Scheme: "https", Host: o.hostPort()}
	}
	return &url.URL{Scheme: "http", Host: o.hostPort()}
}

func (o origin) socketURL() *url.URL {
	u := o.url()
	u.Scheme = "ws" + u.Scheme[len("http"):]
	return u
}

// plan is a Config made ready for use.
type plan struct {
	sites  []Site // without their rules
	farmCA string
	hosts  farm.HostMap
	rules  []*rule
	trust  *trust

	recording *replay.Recording
	player    *replay.Player // of recording
	recorder  *replay.Recorder
}

func newPlan(c Config) (*plan, error) {
	p, authorities := &plan{farmCA: c.FarmCA, hosts: farm.HostMap{}}, []string{c.FarmCA}
	p.recording, p.recorder = c.Replay, c.Record
	if c.Replay != nil {
		p.player = replay.NewPlayer(c.Replay)
	}
	var rules []farm.Rule
	for _, s := range c.Sites {
		if err := s.Check(); err != nil {
			return nil, err
		}
		hosts, _ := farm.ParseHostMap(s.Hosts) // checked above
		maps.Copy(p.hosts, hosts)
		authorities, rules = append(authorities, s.CACert), slices.Concat(s.Rules, rules)
		s.Rules = nil
		p.sites = append(p.sites, s)
	}
	var err error
	p.rules = compile(rules)
	p.trust, err = newTrust(authorities)
	return p, err
}

// config is the reverse of newPlan, with all rules in one site of their own.
func (p *plan) config() Config {
	var ruling Site
	for _, r := range p.rules {
		ruling.Rules = append(ruling.Rules, r.Rule)
	}
	return Config{Sites: append(slices.Clone(p.sites), ruling), FarmCA: p.farmCA, Replay: p.recording, Record: p.recorder}
}

// unbound reports whether something is asked for a page that is not known yet.
func (p *plan) unbound() bool {
	return slices.ContainsFunc(p.sites, func(s Site) bool { return s.Page == "" && (s.HasCredentials() || s.IgnoreCertErrors) })
}

func (p *plan) boundTo(page string) *plan {
	bound := *p
	bound.sites = slices.Clone(p.sites)
	for i := range bound.sites {
		if s := &bound.sites[i]; s.Page == "" {
			s.Page = page
		}
	}
	return &bound
}

// concerns reports whether a connection to a place may have to be opened up. Its first byte tells more.
func (p *plan) concerns(place farm.Place) bool {
	return p.readsHTTP(origin{place, false}) || p.endsTLS(origin{place, true})
}

func (p *plan) endsTLS(o origin) bool {
	return p.readsHTTP(o) || p.acceptsAnyCertificate(o) || p.trust.mayVouchFor(o)
}

func (p *plan) acceptsAnyCertificate(o origin) bool {
	return slices.ContainsFunc(p.sites, func(s Site) bool { return s.IgnoreCertErrors && s.covers(o) })
}

// readsHTTP reports whether some request to an origin could get credentials, match a rule, or be recorded or replayed.
func (p *plan) readsHTTP(o origin) bool {
	return p.player != nil || p.recorder != nil || p.unbound() || slices.ContainsFunc(p.sites, func(s Site) bool { return s.HasCredentials() && s.covers(o) }) ||
		slices.ContainsFunc(p.rules, func(r *rule) bool { return r.mayMatch(o) })
}

// ruled reports whether a rule may match a request to a place, and whether rules answer all of them, in
// plain HTTP or under TLS. Such a host is not called until a request does get through.
func (p *plan) ruled(place farm.Place) (some, every bool) {
	for _, r := range p.rules {
		for _, o := range []origin{{place, false}, {place, true}} {
			some, every = some || r.mayMatch(o), every || r.answersAll(o)
		}
	}
	return some, every
}
