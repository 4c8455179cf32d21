package sweep

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
	"slowlane/internal/plaintext"
)

// LoadPlan reads and checks a plan file, and puts the content of the files that it names in their place.
// Those are found from the plan's directory. It is for the command line: a server reads no files.
// Variants, if any are given, take the place of the plan's own.
func LoadPlan(path string, variants ...Variant) (p Plan, lines Lines, err error) {
	if err := withFile("", path, func(data []byte) error {
		if p, lines, err = ParsePlan(data); err != nil {
			return err
		}
		if len(variants) > 0 {
			p.Variants = variants
		}
		return lines.Locate(p.Check())
	}); err != nil {
		return p, nil, err
	}
	dir := filepath.Dir(path)
	sitemapFile := ""
	if !strings.Contains(p.Sitemap, "://") {
		sitemapFile, p.Sitemap = p.Sitemap, ""
	}
	err = cmp.Or(
		withFile(dir, p.URLsFile, func(data []byte) error {
			table := slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(p.URLsFile)))
			list, err := readURLList(string(plaintext.Decode(data)), table)
			p.URLs = append(p.URLs, list.urls...)
			for _, title := range list.titles {
				p.Notes = append(p.Notes, fmt.Sprintf("%s: line %d: %.80q is read as a title.", p.URLsFile, title.line, title.text))
			}
			for _, remark := range list.remarks {
				p.Notes = append(p.Notes, fmt.Sprintf("%s: line %d: %.80q is read as a remark.", p.URLsFile, remark.line, remark.text))
			}
			return err
		}),
		withFile(dir, sitemapFile, func(data []byte) error {
			m, err := ParseSitemap(bytes.NewReader(data))
			p.URLs = append(p.URLs, m.Pages...)
			if err == nil && len(m.Pages) == 0 {
				return farm.Invalid("it lists no pages").WithHint("For a sitemap index, give its URL.")
			}
			return err
		}),
		withFile(dir, p.caFile(), func(data []byte) error {
			p.CACert = cmp.Or(string(plaintext.Decode(data)), "\n") // An empty file is a mistake.
			_, err := farm.ParseAuthorities(p.CACert)
			return err
		}),
		withFile(dir, p.BudgetsFile, func(data []byte) error {
			budgets, err := parseBudgets(data, slices.Collect(maps.Keys(p.CustomNetworks)))
			p.Budgets = append(budgets, p.Budgets...) // the last rule that matches decides
			return err
		}))
	p.URLsFile, p.BudgetsFile = "", ""
	return p, lines, err
}

func parseBudgets(data []byte, customNetworks []string) (results.Budgets, error) {
	tree, lines, err := readDocument(data, "budgets")
	if err != nil {
		return nil, err
	}
	if data, err = json.Marshal(tree); err != nil {
		return nil, err
	}
	budgets, err := results.ParseBudgets(data)
	if err == nil && len(budgets) == 0 {
		err = farm.Invalid("it has no budgets").WithHint("Write them as in a plan, or as Lighthouse's budget.json does.")
	} else if err == nil {
		err = budgets.Check(customNetworks)
	}
	return budgets, lines.Locate(err)
}

// withFile calls use with a file's content, unless name is "", and names the file in any error.
func withFile(dir, name string, use func([]byte) error) error {
	if name == "" {
		return nil
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	var data []byte
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, MaxPlanBytes+1))
	}
	switch {
	case err != nil:
		err = farm.Invalid("%v", cmp.Or(errors.Unwrap(err), err)).WithHint("Check the name. Files that a plan names are found from its directory.")
	case len(data) > MaxPlanBytes:
		err = farm.Invalid("it is over %d MiB", MaxPlanBytes>>20).WithHint("Split the sweep.")
	default:
		err = use(data)
	}
	return farm.At(err, "%s", name)
}
