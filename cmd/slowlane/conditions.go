package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"slowlane/emulation"
)

// optional is a flag whose field stays nil unless it is given.
type optional[T any] struct {
	field **T
	kind  string
	parse func(string) (T, error)
}

func (o optional[T]) String() string { return "" }
func (o optional[T]) Type() string   { return o.kind }

func (o optional[T]) Set(text string) error {
	value, err := o.parse(text)
	if err == nil {
		*o.field = &value
	}
	return err
}

// number adds an optional flag. want says what it takes, in its help and its error.
func number(f *pflag.FlagSet, field **float64, name, want string) {
	f.Var(optional[float64]{field, "number", func(text string) (float64, error) {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return 0, fmt.Errorf("it takes a number: %s", want)
		}
		return value, nil
	}}, name, want)
}

// numbers parses count numbers with a separator between them.
func numbers(text, separator string, count int, form string) ([]float64, error) {
	var values []float64
	for part := range strings.SplitSeq(strings.ToLower(text), separator) {
		value, err := strconv.ParseFloat(strings.TrimSpace(part), 64)
		if err != nil {
			return nil, fmt.Errorf("write it as %s", form)
		}
		values = append(values, value)
	}
	if len(values) != count {
		return nil, fmt.Errorf("write it as %s", form)
	}
	return values, nil
}

// conditionFlags fill c. The farm checks the values.
func conditionFlags(f *pflag.FlagSet, c *emulation.Conditions) {
	number(f, &c.CPURate, "cpu-rate", "the CPU slowdown, from 1 to 6")
	f.StringVar(&c.CPUTier, "cpu-tier", "", "mid-tier-mobile or low-tier-mobile, in place of a rate")
	f.StringVar(&c.CPUEngine, "cpu-engine", "", "governor (the default, wherever it can run) or cdp")
	f.StringVar(&c.Network, "network", "", "a preset, such as 'Slow 3G', 'Slow 4G', 'Fast 4G' or Offline")
	f.Var(optional[emulation.CustomNetwork]{&c.CustomNetwork, "DOWN,UP,LATENCY", func(text string) (n emulation.CustomNetwork, err error) {
		v, err := numbers(text, ",", 3, "180000,84375,150")
		if err == nil {
			n = emulation.CustomNetwork{Download: &v[0], Upload: &v[1], Latency: v[2]}
		}
		return n, err
	}}, "custom-network", "bytes/s each way (-1 is unlimited) and milliseconds")
	f.StringVar(&c.NetworkEngine, "network-engine", "", "cdp (the default) or link")
	number(f, &c.JitterMs, "jitter-ms", "random variation of the link's delay, in milliseconds")
	f.Var(optional[emulation.Outages]{&c.Outages, "EVERY,FOR", func(text string) (emulation.Outages, error) {
		v, err := numbers(text, ",", 2, "10,2")
		if err != nil {
			return emulation.Outages{}, err
		}
		return emulation.Outages{EveryS: v[0], ForS: v[1]}, nil
	}}, "outages", "in every so many seconds, go offline for so many; 0,0 for never")
	f.StringVar(&c.Device, "device", "", "mobile, small-mobile, large-mobile, tablet or desktop")
	f.Var(optional[emulation.Viewport]{&c.Viewport, "WIDTHxHEIGHT", func(text string) (emulation.Viewport, error) {
		v, err := numbers(text, "x", 2, "1280x720")
		if err != nil {
			return emulation.Viewport{}, err
		}
		return emulation.Viewport{Width: int(v[0]), Height: int(v[1])}, nil
	}}, "viewport", "the page's size in CSS pixels")
	f.StringVar(&c.UserAgent, "user-agent", "", "the user agent")
	f.StringVar(&c.Locale, "locale", "", "a BCP 47 tag, such as de-DE")
	f.StringVar(&c.Timezone, "timezone", "", "an IANA zone, such as Asia/Tokyo")
	f.Var(optional[emulation.Geolocation]{&c.Geolocation, "LAT,LONG", func(text string) (emulation.Geolocation, error) {
		v, err := numbers(text, ",", 2, "52.52,13.40")
		if err != nil {
			return emulation.Geolocation{}, err
		}
		return emulation.Geolocation{Latitude: v[0], Longitude: v[1]}, nil
	}}, "geolocation", "the position that pages are told")
	f.StringVar(&c.ColorScheme, "color-scheme", "", "light or dark")
}
