package verdict

import (
	"fmt"
	"regexp"
	"slices"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// standInContent is the most text that a bot check or an error page has. An article on errors has more.
const standInContent = 600

var (
	botCheck = regexp.MustCompile(`(?i)^just a moment(\.{3}|…)|^(attention required|access denied|pardon our interruption|robot check|human verification|request blocked)\b|` +
		`checking (your browser|if the site connection)|(verify|verifying|confirm|prove)( that)? you('re| are) (a human|human|not a (ro)?bot)|are you a (human|robot)|unusual traffic from`)
	errorPage = regexp.MustCompile(`(?i)^\W*((oops|sorry|error)\W+)?([45]\d\d\W+)?((page )?not found|internal server error|service (temporarily )?unavailable|bad gateway|` +
		`something went wrong|(unexpected )?application error|an (unexpected )?error (has )?occurred|(site )?(down for|under) maintenance|` +
		`(we )?(failed to|unable to|could ?n.t|could not|can.?t|cannot) (load|fetch|find (that|this|the) page)|(this|that|the) page (does ?n.t|does not) exist)\b|` +
		`^\W*(error )?(40[0134]|410|429|50[0234])( error)?\W*$`)
	holdingPage = regexp.MustCompile(`(?i)^\W*((this|the|your) )?((deployment|deploy|preview|build) (is |has )?(in progress|building|being built|queued|failed|not found)|` +
		`(site|website|page) (is )?(under construction|not found)|under construction|scheduled maintenance|we(.ll| will) be (right back|back (soon|shortly))|` +
		`welcome to nginx|apache2 \w+ default page)\b`)
	consentAddress = regexp.MustCompile(`(?i)(^|/)((cookie[-_]?)?consent|cookie[-_]?wall)([./]|$)`)
)

// standIn names what answered with a good status in the page's place, other than a sign-in page. It is
// empty for the real page, and for one that the caller has described.
func (e Evidence) standIn(expect farm.Expect) string {
	switch {
	case len(e.Looks) == 0 || expect.Text != "" || expect.Selector != "" || expect.Status >= 400:
		return ""
	case e.moved() && expect.URL == "" && atConsent(e.Shown) && !atConsent(e.Asked):
		return "a consent wall"
	}
	top := e.Looks[0]
	if what := top.standIn(); what != "" || top.Content > standInContent {
		return what
	}
	for _, frame := range e.Looks[1:] {
		switch {
		case frame.Area < top.Area/2: // The page is more than a shell around it.
		case frame.Failed:
			return "a shell whose frame failed to load"
		case frame.standIn() != "":
			return "a shell around " + frame.standIn()
		}
	}
	return ""
}

func (l Look) standIn() string {
	if l.Content > standInContent {
		return ""
	}
	for _, kind := range []struct {
		name     string
		headline *regexp.Regexp
	}{{"a bot check", botCheck}, {"an error page", errorPage}, {"a holding page", holdingPage}} {
		if i := slices.IndexFunc(l.Headlines, kind.headline.MatchString); i >= 0 {
			return fmt.Sprintf("%s (%.80q)", kind.name, l.Headlines[i])
		}
	}
	if l.Consent {
		return "a consent wall"
	}
	return ""
}

// Content is what tells this page from a stand-in that is not known by its words, once there is another load to
// hold it against. It is nil for a page that did not answer, and for one that the caller has described.
func (e Evidence) Content(expect farm.Expect) *farm.PageContent {
	if len(e.Looks) == 0 || expect.Text != "" || expect.Selector != "" {
		return nil
	}
	content := &farm.PageContent{Title: fmt.Sprintf("%.80s", e.Looks[0].Headlines[0])}
	for _, look := range e.Looks {
		content.Characters += look.Content
	}
	return content
}

func atConsent(address string) bool {
	return consentAddress.MatchString(weburl.Site(address)) || consentAddress.MatchString(farm.Route(address))
}
