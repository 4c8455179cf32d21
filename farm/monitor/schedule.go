package monitor

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"slowlane/farm"
)

// Schedule is a cron line in a time zone.
type Schedule struct {
	// Line and Zone are as ParseSchedule has tidied them.
	Line string
	Zone *time.Location

	slots cron.Schedule
	// byWallClock is set if it names its hours. Each of its times then comes once on the day that clocks change.
	byWallClock bool
}

var (
	zonePrefix = regexp.MustCompile(`^(?:CRON_)?TZ=(\S*) ?`)
	// Cron's Sunday is 0 or 7, and the library's only 0.
	sundayAlone, untilSunday = regexp.MustCompile(`(^|,)7(,|$)`), regexp.MustCompile(`(?i)-(7|sun)(,|$)`)
)

func errSchedule(format string, args ...any) *farm.Error {
	return farm.Errorf(http.StatusBadRequest, farm.CodeInvalidSchedule, format, args...).
		WithHint("Give minute, hour, day, month and weekday, as in 0 3 * * * for 03:00 each day. Or give @hourly, @daily, @weekly or @every 6h.")
}

// ParseSchedule reads a cron line. A zone at its start, as CRON_TZ=, takes the place of zone.
func ParseSchedule(line, zone string) (s Schedule, err error) {
	s.Line = strings.Join(strings.Fields(line), " ")
	if prefix := zonePrefix.FindStringSubmatch(s.Line); prefix != nil {
		s.Line, zone = s.Line[len(prefix[0]):], prefix[1]
	}
	if s.Zone, err = time.LoadLocation(cmp.Or(strings.TrimSpace(zone), "UTC")); err != nil || s.Zone == time.Local {
		return s, errSchedule("time_zone: there is no time zone %.80q", zone).WithHint("Give a name such as Europe/Berlin, America/New_York or UTC.")
	}
	fields := strings.Fields(strings.ToLower(s.Line))
	switch {
	case len(s.Line) > 2*maxLine:
		return s, errSchedule("schedule: it is over %d characters", 2*maxLine)
	case len(fields) == 0:
		return s, errSchedule("schedule: it is missing")
	case len(fields) == 5:
		fields[4] = untilSunday.ReplaceAllString(sundayAlone.ReplaceAllString(fields[4], "${1}0$2"), "-6,0$2")
		s.byWallClock = !strings.HasPrefix(fields[1], "*")
	case !strings.HasPrefix(s.Line, "@"):
		return s, errSchedule("schedule: %.80q has %d fields, and a cron line has 5", s.Line, len(fields))
	default:
		s.byWallClock = fields[0] != "@every" && fields[0] != "@hourly"
	}
	if s.slots, err = cron.ParseStandard(strings.Join(fields, " ")); err != nil {
		return s, errSchedule("schedule: %.80q is no cron line: %.200v", s.Line, err)
	}
	if gap, err := time.ParseDuration(strings.TrimPrefix(strings.ToLower(s.Line), "@every ")); err == nil && gap <= 0 { // The library would make it a second.
		return s, errSchedule("schedule: %.80q needs a positive time", s.Line)
	}
	if s.Next(time.Now()).IsZero() {
		return s, errSchedule("schedule: %.80q never comes", s.Line)
	}
	return s, nil
}

// Next is the first slot after a moment, or zero if there is none within five years.
func (s Schedule) Next(after time.Time) time.Time {
	if !s.byWallClock {
		return s.slots.Next(after.In(s.Zone)).UTC()
	}
	for wall := sameClockIn(after.In(s.Zone), time.UTC); ; {
		if wall = s.slots.Next(wall); wall.IsZero() {
			return wall
		} else if slot := sameClockIn(wall, s.Zone); slot.After(after) {
			return slot.UTC()
		}
	}
}

func sameClockIn(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

// Gaps gives the shortest and the mean time between its coming slots.
func (s Schedule) Gaps(from time.Time) (shortest, mean time.Duration) {
	const sampled, within = 2000, 2 * 366 * 24 * time.Hour
	first := s.Next(from)
	last, gaps := first, time.Duration(0)
	for shortest = within; gaps < sampled && last.Sub(first) < within; gaps++ {
		next := s.Next(last)
		if next.IsZero() {
			return shortest, within
		}
		shortest, last = min(shortest, next.Sub(last)), next
	}
	return shortest, last.Sub(first) / gaps
}

// CheckPace refuses a schedule whose slots come faster than a run, which takes so long.
func (s Schedule) CheckPace(run time.Duration) error {
	if shortest, _ := s.Gaps(time.Now()); shortest < run {
		return errSchedule("schedule: %.80q comes every %v, and the plan takes about %v on this farm", s.Line, shortest, run).
			WithHint("Run it less often, or give it fewer pages, conditions or runs.")
	}
	return nil
}
