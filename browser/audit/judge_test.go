package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"slowlane/browser/audit"
	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

var (
	article = "<h1>Teas</h1>" + strings.Repeat("<p style=font-size:20px>Leaves from the hills, rolled by hand and dried over a low fire.</p>", 12)
	form    = "<form><input name=user><input type=password><button>Continue</button></form>"
)

func TestWhichLoadsAreTheWrongPageOrABrokenOne(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	s.add("gate.html", "<h1>Members</h1>"+form)
	s.add("teas.html", article)
	s.add("empty.js", "")
	s.add("imports.js", "import './empty.js?status=404'")
	s.add("garbled.js", "function (")
	s.add("parses.js", "JSON.parse('<')")
	s.add("login.html", article)
	s.add("consent.html", "<h1>Before you go on</h1><button>Accept all</button>")
	const signInForm = "<form><input name=user><input type=password><button>Log in</button></form>"
	s.add("robot.html", "<h1>Verify you are human</h1>")
	shell := func(src string) string {
		return "<h1>App</h1><iframe style='width:100%;height:90vh' src='" + src + "'></iframe>"
	}
	const cookies = "<p>We use cookies.</p><button>Accept all</button><button>Reject all</button>"
	const wrong, broken = "wrong_page: ", "broken_page: "
	for i, c := range []struct {
		name, html, path string
		expect           farm.Expect
		// problem and warning are parts of what the report must say. Without a problem it must have none.
		problem, warning, ends string
	}{
		{name: "a redirect to a sign-in form", path: "/redirect?to=/gate.html", problem: wrong + "the load ended on a sign-in page", ends: "/gate.html"},
		{name: "a script that leads there", html: "<script>location.replace('gate.html')</script>", problem: wrong, ends: "/gate.html"},
		{name: "a route that leads there", html: "<script>location.hash = '/login'</script><h1>Hello</h1>" + form, problem: wrong, ends: "#/login"},
		{name: "a form in the page's place", html: "<h1>Sign in</h1>" + form, problem: wrong},
		{name: "a form in a frame", html: "<h1>App</h1><iframe src={{other}}/gate.html height=500></iframe>", problem: wrong},
		{name: "a dialog over the page", html: article + "<dialog id=d>" + form + "</dialog><script>d.showModal()</script>", problem: wrong},
		{name: "a form beside one to register", html: "<h2>Login</h2>" + signInForm + "<h2>Register</h2>" + form, problem: wrong},
		{name: "a form beside a slogan", html: "<main><h1>Tea, faster</h1></main><aside>" + signInForm + "</aside>", problem: wrong},
		{name: "only a link to sign in", html: "<h1>You need to sign in</h1><a href=gate.html>Sign in</a>", problem: wrong},
		{name: "only a provider's button", html: "<h1>Teas</h1><button>Log in with Okta</button>", problem: wrong},
		{name: "a wall with the expected words", html: "<h1>Sign in to see your orders</h1>" + form, expect: farm.Expect{Text: "your orders"}, problem: wrong},
		{name: "another site", path: "/redirect?to=" + s.OtherURL + "/teas.html", problem: wrong + "the load ended on another site"},
		{name: "a bot check", html: "<title>Just a moment...</title><p>Enable cookies to go on", problem: wrong + "the load ended on a bot check"},
		{name: "an error with status 200", html: "<title>Teas</title><h1>404: Page not found</h1><a href=/>Home</a>", problem: wrong + "the load ended on an error page"},
		{name: "a preview that is not built yet", html: "<h1>Deployment in progress</h1>Check back soon.", problem: wrong + "the load ended on a holding page"},
		{name: "an app's error screen", html: "<div>Something went wrong.</div>", problem: wrong + "the load ended on an error page"},
		{name: "a bare status", html: "<title>Teas</title><h1>404</h1>Sorry, that went astray.", problem: wrong + "the load ended on an error page"},
		{name: "data that did not come", html: "<nav><a href=/>Home</a></nav><main>Failed to load orders</main>", problem: wrong + "the load ended on an error page"},
		{name: "a shell around a bot check", html: shell("{{other}}/robot.html"), problem: wrong + "the load ended on a shell around a bot check"},
		{name: "a shell around a failure", html: shell("teas.html?status=500"), problem: wrong + "the load ended on a shell whose frame failed", warning: "status 500"},
		{name: "a shell around the page", html: shell("{{other}}/teas.html")},
		{name: "a product named like a bot check", html: "<title>Just a Moment – Poster</title><h1>Just a Moment</h1><button>Add to cart</button>"},
		{name: "a consent wall in the page's place", html: "<h1>Before you continue</h1>" + cookies, problem: wrong + "the load ended on a consent wall"},
		{name: "a cookie banner on a short page", html: "<p>Green tea, 4 euros</p><div style='position:fixed;bottom:0'><h2>Cookies</h2>" + cookies + "</div>"},
		{name: "a consent wall", path: "/redirect?to=/consent.html", problem: wrong + "the load ended on a consent wall"},
		{name: "a transparent element", html: article + "<div style=opacity:0><p id=x>Coffee</div>", expect: farm.Expect{Selector: "#x"}, problem: wrong},
		{name: "transparent text", html: article + "<div style=opacity:0><p>Coffee</div>", expect: farm.Expect{Text: "coffee"}, problem: wrong},
		{name: "missing text", html: article, expect: farm.Expect{Text: "coffee"}, problem: wrong},
		{name: "a hidden element", html: article + "<p id=x hidden>", expect: farm.Expect{Selector: "#x"}, problem: wrong},
		{name: "another address", html: article, expect: farm.Expect{URL: "/orders/*"}, problem: wrong},
		{name: "another status", html: article, expect: farm.Expect{Status: 404}, problem: wrong},

		{name: "its script fails", html: "<script src=empty.js?status=500&delay=200></script>" + article, problem: broken + "the page's own script failed: " + s.URL + "/empty.js (status 500)"},
		{name: "its script does not parse", html: article + "<script src=garbled.js></script>", problem: "garbled.js (it has a syntax error)"},
		{name: "its script stops before it draws", html: "<p>Loading…</p><script>app.render()</script>", problem: broken + `the page shows only "Loading…"`},
		{name: "its style sheet fails", html: "<link rel=stylesheet href=small.css?status=404>" + article, problem: broken},
		{name: "what its module imports fails", html: article + "<script type=module src=imports.js></script>", problem: broken},
		{name: "its script has the wrong hash", html: article + "<script src=small.js integrity=sha256-" + strings.Repeat("A", 43) + "=></script>", problem: broken},
		{name: "its script is a sign-in page", html: article + "<script src=redirect?to=/gate.html></script>", problem: broken},

		{name: "an ordinary redirect", path: "/redirect?to=/teas.html", ends: "/teas.html"},
		{name: "the History API", html: article + "<script>history.replaceState(0, '', '/teas/green#top')</script>", ends: "/teas/green#top"},
		{name: "a form in the header", html: "<header>" + form + "</header>" + article},
		{name: "a form in a side bar", html: "<aside>" + signInForm + "</aside>" + article},
		{name: "a newsletter in German", html: "<h1>Zum Newsletter anmelden</h1><form><input type=email><button>Anmelden</button></form>"},
		{name: "a checkout for guests too", html: "<h2>Sign in</h2>" + signInForm + "<button>Continue as guest</button>"},
		{name: "text that fades in further down", html: article + "<p style=opacity:0;margin-top:3000px>Coffee", expect: farm.Expect{Text: "coffee"}},
		{name: "an article on an error", html: "<h1>Bad gateway, explained</h1>" + article},
		{name: "an error page that is named", html: "<h1>Page not found</h1>", expect: farm.Expect{Text: "not found"}},
		{name: "an article on signing in", path: "/redirect?to=/login.html"},
		{name: "a wall that is named as one", html: "<h1>Sign in</h1>" + form, expect: farm.Expect{Selector: "input[type=password]"}},
		{name: "data that does not parse", html: article + "<script src=parses.js></script>", warning: "SyntaxError"},
		{name: "the sign-in page that was named", path: "/redirect?to=/gate.html", expect: farm.Expect{URL: "/gate.html"}},
		{name: "all that is expected", html: article, expect: farm.Expect{URL: "/case*", Text: "ROLLED by", Selector: "h1", Status: 200}},
		{name: "an app on status 404", path: "/teas.html?status=404", expect: farm.Expect{Status: 404}},
		{name: "a failure that is allowed", html: article + "<script src=empty.js?status=500></script>", expect: farm.Expect{AllowFailed: []string{"/empty.js*"}}},
		{name: "a dead widget", html: article + "<script src={{other}}/empty.js?status=503></script>", warning: "1 request failed"},
		{name: "a missing image", html: article + "<img src=smooth.jpg?status=404>", warning: "smooth.jpg (status 404)"},
		{name: "an uncaught error", html: article + "<script>null.x</script>", warning: "1 uncaught error"},
	} {
		address := s.URL + c.path
		if c.html != "" {
			address = s.add(fmt.Sprintf("case%d.html", i), c.html)
		}
		run, err := attempt(t, b, audit.Options{URL: address, Expect: c.expect, Lean: true})
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
			continue
		}
		r := run.Report
		if !strings.Contains(fmt.Sprint(r.Problems), c.problem) || (c.problem == "") != (r.Problems == nil) ||
			!strings.Contains(fmt.Sprint(r.Warnings), c.warning) || !strings.HasSuffix(run.Metadata.FinalURL, c.ends) {
			t.Errorf("%s: it ended at %s with %v and %q", c.name, run.Metadata.FinalURL, r.Problems, r.Warnings)
		}
		if strings.Contains(fmt.Sprint(r.Recommendations), "empty.js") {
			t.Errorf("%s: there is advice on a file that failed: %q", c.name, r.Recommendations)
		}
	}
}

func TestAPageThatItsFailedScriptLeavesBlankNamesIt(t *testing.T) {
	t.Parallel()
	s := serve(t)
	_, err := attempt(t, chrometest.Launch(t), audit.Options{URL: s.add("app.html", "<div id=root></div><script src=small.js?status=502></script>")})
	if !farm.HasCode(err, farm.ProblemBrokenPage) || !strings.Contains(err.Error(), "small.js (status 502)") {
		t.Errorf("got %v", err)
	}
}
