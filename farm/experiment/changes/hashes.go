package changes

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// A page may name the hash of a file in an integrity attribute, and that of an inline script or style in its
// Content-Security-Policy. An edit that leaves those behind would only break it.

const policyHeader = "Content-Security-Policy"

func hashesOf(content []byte) []string {
	a, b, c := sha256.Sum256(content), sha512.Sum384(content), sha512.Sum512(content)
	encode := base64.StdEncoding.EncodeToString
	return []string{"sha256-" + encode(a[:]), "sha384-" + encode(b[:]), "sha512-" + encode(c[:])}
}

// rehashing lists each hash of old content, followed by the same of the new.
func rehashing(was, is []byte) (pairs []string) {
	after := hashesOf(is)
	for i, before := range hashesOf(was) {
		pairs = append(pairs, before, after[i])
	}
	return pairs
}

func inlineCode(document []byte) (all [][]byte) {
	for _, t := range readTags(document) {
		if len(t.text) > 0 {
			all = append(all, bytes.ReplaceAll(t.text, []byte("\r\n"), []byte("\n")))
		}
	}
	return all
}

// mindHashes brings the hashes in the site's documents up to date with contents, which it adds to. It returns the
// policy header of each document that has changed. styles are new in the page.
func (s *Site) mindHashes(contents map[*file][]byte, styles []string) (policies map[*file][]string) {
	var pairs []string
	for f, content := range contents {
		pairs = append(pairs, rehashing(f.content, content)...)
		if !f.IsHTML() {
			continue
		}
		was, is := inlineCode(f.content), inlineCode(content)
		gone := slices.DeleteFunc(slices.Clone(was), func(code []byte) bool { return slices.ContainsFunc(is, equalTo(code)) })
		come := slices.DeleteFunc(is, func(code []byte) bool {
			return slices.ContainsFunc(was, equalTo(code)) || slices.Contains(styles, string(code))
		})
		for i := range min(len(gone), len(come)) {
			pairs = append(pairs, rehashing(gone[i], come[i])...)
		}
	}
	rehash := strings.NewReplacer(pairs...).Replace
	policies = map[*file][]string{}
	for _, f := range s.files {
		content, isChanged := contents[f]
		if !isChanged {
			content = f.content
		}
		if !f.IsHTML() {
			continue
		}
		text := rehash(string(content))
		for _, policy := range f.Header[policyHeader] {
			policy = rehash(policy)
			if f == s.page {
				policy = allowingStyles(policy, styles)
			}
			policies[f] = append(policies[f], policy)
		}
		for _, policy := range s.metaPolicies() {
			if f == s.page {
				text = strings.Replace(text, rehash(policy), allowingStyles(rehash(policy), styles), 1)
			}
		}
		if isChanged || text != string(content) || !slices.Equal(policies[f], f.Header[policyHeader]) {
			contents[f] = []byte(text)
		}
	}
	return policies
}

func equalTo(a []byte) func([]byte) bool { return func(b []byte) bool { return bytes.Equal(a, b) } }

func (s *Site) metaPolicies() (policies []string) {
	for _, t := range s.tags {
		if t.name == "meta" && strings.EqualFold(t.get("http-equiv"), policyHeader) {
			policies = append(policies, t.get("content"))
		}
	}
	return policies
}

// forbidding returns the directive by which a policy forbids inline code of a kind, script or style, or "".
func forbidding(policy, kind string) string {
	for _, name := range []string{kind + "-src-elem", kind + "-src", "default-src"} {
		if directive := regexp.MustCompile(`(?i)\b` + name + `\s[^;,]*`).FindString(policy); directive != "" {
			if strings.Contains(directive, "'unsafe-inline'") && !strings.Contains(directive, "'nonce-") && !strings.Contains(directive, "'sha") {
				return ""
			}
			return directive
		}
	}
	return ""
}

func allowingStyles(policy string, styles []string) string {
	directive := forbidding(policy, "style")
	if directive == "" {
		return policy
	}
	wider := directive
	for _, style := range styles {
		wider += " '" + hashesOf([]byte(style))[0] + "'"
	}
	return strings.Replace(policy, directive, wider, 1)
}

// forbidsHandlers reports whether an attribute such as onload would not run in the page.
func (s *Site) forbidsHandlers() bool {
	return slices.ContainsFunc(append(s.metaPolicies(), s.page.Header[policyHeader]...), func(policy string) bool { return forbidding(policy, "script") != "" })
}
