package sweepreport

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"slowlane/farm/sweep/results"
)

const (
	markdownRows = 40
	// maxTableBytes keeps a report within the 65,536 characters of a comment on GitHub.
	maxTableBytes = 40_000
)

// Markdown writes the verdict and the worst cells, for a pull request.
func Markdown(w io.Writer, r *results.Results) error { return digestOf(r, markdownRows).markdown(w) }

// ComparisonMarkdown writes the verdict and what changed, for a pull request.
func ComparisonMarkdown(w io.Writer, c *results.Comparison) error {
	return comparisonDigest(c, markdownRows).markdown(w)
}

// escapeMarkdown keeps text from becoming markup. A word joiner, which is not drawn, also keeps a forge from
// turning it into a mention, a reference or a link.
var escapeMarkdown = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "$", `\$`,
	"<", "&lt;", ">", "&gt;", "&", "&amp;", "@", "@\u2060", "#", "\\#\u2060", "://", ":\u2060//", "www.", "www\u2060.",
).Replace

// plainLink is an address that needs no escaping in a table's link. A relative one leads nowhere from a comment.
var plainLink = regexp.MustCompile(`^https?://[\w.:/?=&%~\[\]-]{1,500}$`)

func (d *digest) markdown(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "### %s: %s\n\nSlowlane: %s\n\n", d.verdict(), escapeMarkdown(d.headline), escapeMarkdown(d.subject))
	for _, doubt := range d.doubts {
		fmt.Fprintf(&out, "> **Warning:** %s\n\n", escapeMarkdown(doubt))
	}
	if len(d.rows) > 0 {
		fmt.Fprintf(&out, "| %s |\n|", strings.Join(d.header(), " | "))
		for _, c := range d.columns {
			if c.numeric {
				out.WriteString("--:|")
			} else {
				out.WriteString("---|")
			}
		}
		out.WriteString("\n")
	}
	for i, row := range d.rows {
		if out.Len() > maxTableBytes {
			fmt.Fprintf(&out, "\n%s left out for length.\n", plural(len(d.rows)-i, "more row"))
			break
		}
		fields := make([]string, len(row))
		for j, text := range row {
			fields[j] = escapeMarkdown(text)
			if d.columns[j].numeric {
				fields[j] = strings.ReplaceAll(fields[j], " ", "\u00a0")
			}
		}
		if plainLink.MatchString(d.links[i]) {
			fields[0] = "[" + fields[0] + "](" + d.links[i] + ")"
		}
		fmt.Fprintf(&out, "| %s |\n", strings.Join(fields, " | "))
	}
	for _, note := range d.notes {
		fmt.Fprintf(&out, "\n%s\n", escapeMarkdown(note))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
