package sweep

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"slowlane/farm"
	"slowlane/internal/plaintext"
)

// Limits of a URL list.
const (
	maxRowLines = 50
	maxRemarks  = 100
	maxRowBytes = 256 << 10
	// maxTitleBytes bounds all that stands above the first URL.
	maxTitleBytes = 64 << 10
)

const separators = "\t;,|"

var (
	// These three tell a mistyped or partial URL from a title, so that it is refused and not skipped.
	// hasScheme and addressWord may match anywhere in a line, and addressField is a whole field.
	hasScheme    = regexp.MustCompile(`(?i):/|//|\bhttps?:\S`)
	addressWord  = regexp.MustCompile(`(?i)(^|[\s"'<(])(\.{0,2}/\w|localhost[:/]|\[[\da-f:]+]|\d+(\.\d+){3}|[a-z][\w.-]*:\d+/|[\w-]+\.[a-z]{2,}(:\d|/))`)
	addressField = regexp.MustCompile(`^(/.*|[?.]\S+|localhost|(?i:[\w.-]+\.[a-z]{2,})|\p{Ll}\S*([/\\?]|:\d)\S*|\p{Ll}[\p{Ll}\d]*(-[\p{Ll}\d]+)+)$`)

	urlTitle = regexp.MustCompile(`(?i)^((page|full|landing)[ _-]?)?(urls?|address|loc|link|pages?)$`)
	// remark is a line that begins with #, unless that numbers a table's rows.
	remark = regexp.MustCompile(`^#($|[^\d,;\t])`)
	// hashRow is a table's row whose first field begins with #, as a title or a spreadsheet's #N/A may.
	hashRow = regexp.MustCompile(`(?i)^#[^\s:,;\t][^:,;\t]*([,;\t].*)?[,;\t]"?https?://`)
	// openField matches a row that ends within a quoted field.
	openField = regexp.MustCompile(`(^|[,;|\t])\s*"([^"]|"")*$`)
	// ownRow matches a line that has a field with a URL before any quote.
	ownRow = regexp.MustCompile(`(?i)^([^"]*[,;|\t])?\s*https?://`)
	// urlField matches a line in which a later field is a URL.
	urlField   = regexp.MustCompile(`(?i)[,;|\t]"?https?://`)
	lastRemark = regexp.MustCompile(`\s+#(\s.*)?$`)
	// Fields that tables have after a URL: a name such as Cart, and any word or number.
	nameField  = regexp.MustCompile(`^\p{Lu}\p{Ll}[\pL-]*$`)
	plainField = regexp.MustCompile(`^([\pL_-]+|[\d.%-]+)$`)
)

// row is what a list says on one line, or on several if a quoted field goes on.
type row struct {
	line int
	text string
}

// urlList is the content of a list of pages.
type urlList struct {
	urls []string
	// titles were skipped, and might have been meant otherwise. A header such as "url" is not among them.
	titles []row
	// remarks were skipped for their #, and look like rows of the table.
	remarks []row
}

// ParseURLList reads a list of URLs: one a line, or a table with a column of them. Blank lines, lines that
// begin with # and titles above the first URL are skipped. table says that the file's name marks it as
// CSV, so that a comma ends a URL also where there is no header row.
func ParseURLList(data []byte, table bool) ([]string, error) {
	list, err := readURLList(string(plaintext.Decode(data)), table)
	return list.urls, err
}

func readURLList(text string, table bool) (list urlList, err error) {
	rows, remarks, err := splitRows(text, table)
	if err != nil {
		return list, err
	}
	first := firstURL(rows)
	if first < 0 {
		err := farm.Invalid("it lists no URL").WithHint("Write one whole URL a line, such as https://shop.example/, below at most %d KiB of titles.", maxTitleBytes>>10)
		if len(rows) > 0 {
			err.Message += fmt.Sprintf(": line %d is %.80q", rows[0].line, rows[0].text)
		}
		return list, err
	}
	list.titles, rows = rows[:first], rows[first:]
	var header row
	if first > 0 {
		header = list.titles[first-1]
	}
	separator, hasHeader := layoutOf(header.text, rows[0].text, table)
	if hasHeader {
		list.titles, rows = list.titles[:first-1], slices.Insert(rows, 0, header)
	}
	for _, title := range list.titles {
		if err := checkTitle(title, strings.FieldsFunc(title.text, isSeparator)...); err != nil {
			return list, err
		}
	}
	if separator == 0 {
		list.urls, err = readLines(rows)
	} else {
		err = list.readTable(rows, hasHeader, separator)
	}
	list.titles = slices.DeleteFunc(list.titles, func(r row) bool { return urlTitle.MatchString(unquote(r.text)) })
	list.remarks = remarks
	return list, err
}

// firstURL is the index of the first row that has something like a whole URL, or -1.
func firstURL(rows []row) int {
	for i, above := 0, 0; i < len(rows) && above <= maxTitleBytes; i++ {
		if hasScheme.MatchString(rows[i].text) {
			return i
		}
		above += len(rows[i].text)
	}
	return -1
}

func isSeparator(r rune) bool { return strings.ContainsRune(separators, r) }

// splitRows leaves out blank lines and remarks, of which it returns the first that look like a table's rows.
func splitRows(text string, table bool) (rows, remarks []row, err error) {
	number, isOpen := 0, false
	for line := range strings.SplitSeq(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), "\n") {
		number++
		oddQuotes := strings.Count(line, `"`)%2 == 1
		switch bare := trim(line); {
		case len(line) > maxRowBytes:
			return nil, nil, onLine(farm.Invalid("it is over %d KiB", maxRowBytes>>10).WithHint("Write one URL a line."), number)
		case isOpen:
			last := &rows[len(rows)-1]
			if number-last.line >= maxRowLines || len(last.text) > maxRowBytes || ownRow.MatchString(line) ||
				urlField.MatchString(line) && urlField.MatchString(last.text) {
				return nil, nil, errOpenQuote(*last)
			}
			last.text, isOpen = last.text+" "+line, !oddQuotes
		case strings.Trim(bare, separators+`" `) == "":
		case bare[0] == '#' && remark.MatchString(bare) && (!table || !hashRow.MatchString(bare)):
			if urlField.MatchString(bare) && len(remarks) < maxRemarks {
				remarks = append(remarks, row{number, bare})
			}
		case len(rows) == farm.MaxValues:
			return nil, nil, errTooManyPages
		default:
			rows, isOpen = append(rows, row{number, line}), oddQuotes && openField.MatchString(line)
		}
	}
	if isOpen {
		return nil, nil, errOpenQuote(rows[len(rows)-1])
	}
	return rows, remarks, nil
}

var errTooManyPages = farm.Invalid("it has over %d entries", farm.MaxValues).WithHint("A sweep has at most %d runs. Split it.", MaxRuns)

const quoteHint = "Put quotes round the whole field, and write a quote within it twice."

func errOpenQuote(r row) error {
	return onLine(farm.Invalid("a quote is not closed within its row").WithHint(quoteHint), r.line)
}

// layoutOf tells from the first row with a URL, and the one above it, what separates a table's fields.
// It returns 0 for a list of one URL a line.
func layoutOf(above, first string, table bool) (separator rune, hasHeader bool) {
	isProse := !table && strings.Contains(above, ", ") && !strings.Contains(first, ", ")
	for _, separator := range separators {
		if strings.ContainsRune(above, separator) && strings.ContainsRune(first, separator) && (separator != ',' || !isProse) {
			return separator, true
		}
	}
	for _, separator := range separators {
		fields := strings.Split(above, string(separator))
		if len(fields) > 1 && !isProse && slices.ContainsFunc(fields, func(f string) bool { return strings.EqualFold(unquote(f), "url") }) {
			return separator, true
		}
	}
	if !urlTitle.MatchString(unquote(above)) {
		for _, separator := range "\t;," {
			if strings.ContainsRune(trim(first), separator) && (table || separator == '\t') {
				return separator, false
			}
		}
	}
	return 0, false
}

// checkTitle refuses a row above the first URL if one of fields may be meant as a page.
func checkTitle(r row, fields ...string) error {
	for _, field := range fields {
		field = unquote(lastRemark.ReplaceAllString(field, ""))
		if !urlTitle.MatchString(field) && (addressWord.MatchString(field) || addressField.MatchString(field)) {
			return onLine(farm.Invalid("%.200q is neither a whole URL nor plainly a title", field).
				WithHint("Begin a URL with http:// or https://, and a title with # and a space."), r.line)
		}
	}
	return nil
}

// readLines reads one URL from each row.
func readLines(rows []row) (urls []string, err error) {
	allSeparated := !slices.ContainsFunc(rows, func(r row) bool { return !strings.ContainsAny(r.text, ",;|") })
	for _, r := range rows {
		text := trim(r.text)
		if strings.Contains(text, "#") {
			text = trim(lastRemark.ReplaceAllString(text, ""))
		}
		page := unquote(text)
		if err := checkListed(page); err != nil {
			return nil, onLine(err, r.line)
		}
		if page == text && mayBeRow(page, allSeparated) {
			return nil, onLine(farm.Invalid("%.200q may be one URL, or a row of a table", page).
				WithHint("Put double quotes round one URL. Give a table a header row, such as url,name."), r.line)
		}
		urls = append(urls, page)
	}
	return urls, nil
}

// mayBeRow tells a URL that seems to go on into another field, as /,home and /cart,Cart do, from one with
// commas of its own, such as /cart?ids=1,2. allSeparated says that the whole list could be a table.
func mayBeRow(page string, allSeparated bool) bool {
	last := strings.LastIndexAny(page, separators)
	if last < 0 {
		return false
	}
	if field := page[last+1:]; field == "" || nameField.MatchString(field) {
		return true
	}
	path, _, _ := strings.Cut(page, "?")
	first := strings.IndexAny(path, separators)
	if first < 0 {
		return false
	}
	rest := path[first+1:]
	return path[first-1] == '/' && !strings.Contains(rest, "=") || strings.Contains(rest, "://") ||
		allSeparated && last < len(path) && plainField.MatchString(path[last+1:])
}

// trim also drops the marks without width that come along with pasted text, and DOS's end of file.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || r == 0x1a })
}

func unquote(s string) string {
	if s = trim(s); len(s) > 1 && s[0] == '"' && s[len(s)-1] == '"' {
		return trim(strings.ReplaceAll(s[1:len(s)-1], `""`, `"`))
	}
	return s
}

func checkListed(page string) error {
	if err := CheckPage(page); err != nil || !strings.ContainsFunc(page, unicode.IsSpace) {
		return err
	}
	return farm.Invalid("%.200q has a space in it", page).WithHint("Write one URL a line, and a space within one as %%20.")
}

// readTable reads the column of URLs. A header that does not name that column as one of URLs is a title.
func (list *urlList) readTable(rows []row, hasHeader bool, separator rune) error {
	var titles []string
	column, width := -1, 0
	buffer := bufio.NewReader(nil)
	for i, r := range rows {
		buffer.Reset(strings.NewReader(r.text + "\n"))
		reader := csv.NewReader(buffer)
		reader.Comma, reader.TrimLeadingSpace = separator, separator != '\t'
		reader.LazyQuotes = separator == '\t' // Such exports leave the quote in 27" monitor as it is.
		fields, err := reader.Read()
		if err != nil {
			return onLine(farm.Invalid("%v", cmp.Or(errors.Unwrap(err), err)).WithHint(quoteHint), r.line)
		}
		for i := range fields {
			fields[i] = trim(fields[i])
		}
		if i == 0 {
			width = len(fields)
			if hasHeader {
				titles = fields
			}
		}
		if slices.Equal(fields, titles) { // also where two exports follow each other
			continue
		}
		if column < 0 {
			column, err = urlColumn(titles, fields)
		}
		switch {
		case err != nil:
		case len(fields) != width && !hasHeader || len(fields) > width && strings.Join(fields[width:], "") != "":
			err = farm.Invalid("this row has %d fields, and the first has %d", len(fields), width).WithHint("Put quotes round a URL that has %q in it.", separator)
		case column >= len(fields) || fields[column] == "":
			err = farm.Invalid("this row has no URL in field %d", column+1).WithHint("Give it one, or remove the row.")
		default:
			list.urls, err = append(list.urls, strings.Clone(fields[column])), checkListed(fields[column])
		}
		if err != nil {
			return onLine(err, r.line)
		}
	}
	if !hasHeader || column < 0 || column >= len(titles) || urlTitle.MatchString(titles[column]) {
		return nil
	}
	list.titles = append(list.titles, rows[0])
	return checkTitle(rows[0], titles[column])
}

// urlColumn picks the only column whose first row has a URL, or among several the one that is titled so.
func urlColumn(titles, fields []string) (int, error) {
	var found, titled, named []int
	for i, field := range fields {
		isURL := hasScheme.MatchString(field) && farm.CheckURL(field) == nil
		if isURL {
			found = append(found, i)
		}
		if i < len(titles) && strings.EqualFold(titles[i], "url") {
			named = append(named, i)
		}
		if i < len(titles) && isURL && urlTitle.MatchString(titles[i]) {
			titled = append(titled, i)
		}
	}
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(found) == 1:
		return found[0], nil
	case len(titled) == 1:
		return titled[0], nil
	case len(found) == 0:
		return 0, farm.Invalid("no field of this row is an http(s) URL").WithHint("Give whole URLs, such as https://shop.example/cart.")
	}
	return 0, farm.Invalid("%d fields of this row are URLs", len(found)).WithHint("Add a header row, and call only the column of the pages url.")
}
