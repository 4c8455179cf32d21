package sweep

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"slowlane/farm"
)

const maxRowLines = 50

var (
	// meantAsURL tells a mistyped URL from a title or a header, so that it is refused and not skipped.
	meantAsURL = regexp.MustCompile(`(?i):/|//|(^|[,;|\t"])\s*(/\w*|www\.\S+|https?:\S+|[a-z0-9-]+(\.[a-z]{2,})+(:\d+)?(/\S*)?)\s*($|[,;|\t"])`)
	urlTitle   = regexp.MustCompile(`(?i)^((page|full)[ _-]?)?(urls?|address|loc|link|pages?)$`)
	// remark is a line that begins with #, unless that numbers a table's rows.
	remark = regexp.MustCompile(`^#($|[^\d,;\t])`)
	// hashRow is a table's row whose first field begins with #, as a title or a spreadsheet's #N/A may.
	hashRow = regexp.MustCompile(`(?i)^#[^\s:,;\t][^:,;\t]*([,;\t].*)?[,;\t]"?https?://`)
	// openField matches a row that ends within a quoted field.
	openField  = regexp.MustCompile(`(^|[,;|\t])\s*"([^"]|"")*$`)
	lastRemark = regexp.MustCompile(`\s+#(\s.*)?$`)
)

// ParseURLList reads a list of URLs: one a line, or a table with a column of them. Blank lines, lines that
// begin with # and titles above the first URL are skipped. table says that the file's name marks it as
// CSV, so that a comma ends a URL also where there is no header row.
func ParseURLList(data []byte, table bool) ([]string, error) {
	lines := strings.Split(string(plainText(data)), "\n")
	for i, line := range lines {
		if line = trim(line); remark.MatchString(line) && (!table || !hashRow.MatchString(line)) || strings.Trim(line, ",;|\t\" ") == "" {
			lines[i] = ""
		}
		// A quoted field may go on over several lines, which are one row.
		for next := i + 1; next < min(len(lines), i+maxRowLines) && strings.Count(lines[i], `"`)%2 == 1 && openField.MatchString(lines[i]); next++ {
			lines[i], lines[next] = lines[i]+" "+lines[next], ""
		}
	}
	first := slices.IndexFunc(lines, meantAsURL.MatchString)
	if first < 0 {
		return nil, farm.Invalid("it lists no URL").WithHint("Write one whole URL a line, such as https://shop.example/.")
	}
	header := first - 1
	for header >= 0 && lines[header] == "" {
		header--
	}
	for _, separator := range "\t;,|" {
		has := func(line int) bool { return strings.ContainsRune(lines[line], separator) }
		if has(first) && header >= 0 && has(header) {
			return readTable(lines, header, true, separator)
		}
	}
	if header < 0 || !urlTitle.MatchString(strings.Trim(trim(lines[header]), `"`)) {
		for _, separator := range "\t;," {
			if strings.ContainsRune(trim(lines[first]), separator) && (table || separator == '\t') {
				return readTable(lines, first, false, separator)
			}
		}
	}
	var urls []string
	for i := first; i < len(lines); i++ {
		if lines[i] == "" {
			continue
		}
		page := trim(lastRemark.ReplaceAllString(lines[i], ""))
		if len(page) > 1 && page[0] == '"' && page[len(page)-1] == '"' {
			page = trim(strings.ReplaceAll(page[1:len(page)-1], `""`, `"`))
		}
		if err := checkListed(page); err != nil {
			return nil, onLine(err, i+1)
		}
		urls = append(urls, page)
	}
	return urls, nil
}

// trim also drops the marks without width that come along with pasted text, and DOS's end of file.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || r == 0x1a })
}

func checkListed(page string) error {
	if err := checkPage(page); err != nil || !strings.ContainsFunc(page, unicode.IsSpace) {
		return err
	}
	return farm.Invalid("%.200q has a space in it", page).WithHint("Write one URL a line, and a space within one as %%20.")
}

// readTable reads the column of URLs from the rows that begin at lines[from].
func readTable(lines []string, from int, hasHeader bool, separator rune) (urls []string, err error) {
	reader := csv.NewReader(strings.NewReader(strings.Join(lines[from:], "\n")))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	reader.LazyQuotes = separator == '\t' // Such exports leave the quote in 27" monitor as it is.
	var titles []string
	column, width := -1, 0
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return urls, nil
		} else if e, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, onLine(farm.Invalid("%v", e.Err).WithHint("Put quotes round the whole field, and write a quote within it twice."), from+e.StartLine)
		}
		line, _ := reader.FieldPos(0)
		for i := range row {
			row[i] = trim(row[i])
		}
		if width == 0 {
			if width = len(row); hasHeader {
				titles = row
				continue
			}
		}
		if slices.Equal(row, titles) { // two exports, one after the other
			continue
		}
		if column < 0 {
			column, err = urlColumn(titles, row)
		}
		switch {
		case err != nil:
		case len(row) != width && !hasHeader || len(row) > width && strings.Join(row[width:], "") != "":
			err = farm.Invalid("this row has %d fields, and the first has %d", len(row), width).WithHint("Put quotes round a URL that has %q in it.", separator)
		case column >= len(row) || row[column] == "":
			err = farm.Invalid("this row has no URL in field %d", column+1).WithHint("Give it one, or remove the row.")
		default:
			urls, err = append(urls, row[column]), checkListed(row[column])
		}
		if err != nil {
			return nil, onLine(err, from+line)
		}
	}
}

// urlColumn picks the only column whose first row has a URL, or among several the one that is titled so.
func urlColumn(titles, row []string) (int, error) {
	var found, titled []int
	for i, field := range row {
		if farm.CheckURL(field) == nil {
			found = append(found, i)
		}
		if i < len(titles) && strings.EqualFold(titles[i], "url") {
			return i, nil
		}
		if i < len(titles) && urlTitle.MatchString(titles[i]) && farm.CheckURL(field) == nil {
			titled = append(titled, i)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(titled) == 1:
		return titled[0], nil
	case len(found) == 0:
		return 0, farm.Invalid("no field of this row is an http(s) URL").WithHint("Give whole URLs, such as https://shop.example/cart.")
	}
	return 0, farm.Invalid("%d fields of this row are URLs", len(found)).WithHint("Add a header row, and call the column of the pages url.")
}
