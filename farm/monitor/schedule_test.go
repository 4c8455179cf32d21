package monitor_test

import (
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/monitor"
	ft "slowlane/internal/farmtest"
)

func TestSlots(t *testing.T) {
	for _, c := range []struct{ line, zone, from, want string }{
		{"0 3 * * *", "", "2027-01-01 03:00", "01-02 03:00, 01-03 03:00"},
		{" 0\t3  * * *\r\n", "Asia/Tokyo", "2027-01-01 00:00", "01-01 18:00, 01-02 18:00"},
		{"CRON_TZ=America/New_York 0 3 * * *", "Asia/Tokyo", "2027-01-01 00:00", "01-01 08:00, 01-02 08:00"},
		{"@DAILY", "Europe/Berlin", "2027-01-01 00:00", "01-01 23:00, 01-02 23:00"},
		{"@every 6h", "", "2027-01-01 01:00", "01-01 07:00, 01-01 13:00"},
		{"0 0 * * 7", "", "2027-01-01 00:00", "01-03 00:00, 01-10 00:00"},
		{"0 0 * * SAT-SUN", "", "2027-01-01 00:00", "01-02 00:00, 01-03 00:00, 01-09 00:00"},
		{"0 0 * * 6-7", "", "2027-01-01 00:00", "01-02 00:00, 01-03 00:00, 01-09 00:00"},
		// On 28 March Berlin has no 02:30, and on 31 October it has two.
		{"30 2 * * *", "Europe/Berlin", "2027-03-27 12:00", "03-28 01:30, 03-29 00:30"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-30 12:00", "10-31 01:30, 11-01 01:30"},
		{"0 * * * *", "Europe/Berlin", "2027-10-30 23:30", "10-31 00:00, 10-31 01:00, 10-31 02:00"},
	} {
		s, err := monitor.ParseSchedule(c.line, c.zone)
		ft.Must(t, err)
		at, err := time.Parse("2006-01-02 15:04", c.from)
		ft.Must(t, err)
		var slots []string
		for range strings.Split(c.want, ",") {
			at = s.Next(at)
			slots = append(slots, at.Format("01-02 15:04"))
		}
		if got := strings.Join(slots, ", "); got != c.want {
			t.Errorf("%q in %q gives %s, want %s", c.line, c.zone, got, c.want)
		}
	}
}

func TestAWrongScheduleIsNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"", "", "missing"}, {"every night", "", "has 2 fields"}, {"0 0 3 * * *", "", "has 6 fields"}, {"61 * * * *", "", "above maximum (59)"},
		{"0 0 30 2 *", "", "never comes"}, {"@nightly", "", "@nightly"}, {"@every soon", "", "soon"}, {"@every -1h", "", "positive"}, {"TZ=", "", "missing"},
		{"@daily", "Mars/Olympus", "Mars/Olympus"}, {"@daily", "Local", "Local"},
	} {
		if _, err := monitor.ParseSchedule(c[0], c[1]); !farm.HasCode(err, farm.CodeInvalidSchedule) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q in %q gave %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestThePaceGoesByTheShortestGap(t *testing.T) {
	s, err := monitor.ParseSchedule("0,5 3 * * 1", "")
	ft.Must(t, err)
	ft.Must(t, s.CheckPace(5*time.Minute))
	if err := s.CheckPace(6 * time.Minute); err == nil || !strings.Contains(err.Error(), "every 5m0s") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseSchedule(f *testing.F) {
	for _, line := range []string{"0 3 * * *", "*/5 1-7 * jan 1-7", "@every 1h", "TZ=UTC TZ=x", "TZ=UTC tz=a 1 1 1 1"} {
		f.Add(line, int64(1_800_000_000))
	}
	f.Fuzz(func(t *testing.T, line string, unix int64) {
		s, err := monitor.ParseSchedule(line, "Australia/Lord_Howe")
		if err != nil {
			return
		}
		from := time.Unix(1_700_000_000+(unix&0xfffffff), 0)
		if next := s.Next(from); !next.IsZero() && !next.After(from) {
			t.Errorf("after %v comes %v", from, next)
		}
		if again, err := monitor.ParseSchedule(s.Line, s.Zone.String()); err != nil || !again.Next(from).Equal(s.Next(from)) {
			t.Errorf("as it is stored, %q reads otherwise: %v", line, err)
		}
	})
}
