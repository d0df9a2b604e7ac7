package main

import (
	"bytes"
	"fmt"
	"strings"
)

// page is a Markdown page of docs/reference.
type page struct {
	bytes.Buffer
}

func newPage(title, source, introduction string) *page {
	p := &page{}
	fmt.Fprintf(p, "<!-- Generated from %s by `make generate`. Do not edit. -->\n\n# %s\n\n%s\n", source, title, introduction)
	return p
}

func (p *page) heading(text string) { fmt.Fprintf(p, "\n## %s\n", text) }

func (p *page) table(columns ...string) {
	p.WriteString("\n")
	p.row(columns...)
	p.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %s ", strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`))
	}
	p.WriteString("|\n")
}

func (p *page) as(name string) files { return files{"docs/reference/" + name + ".md": p.Bytes()} }

// code sets each word in code font.
func code(words ...string) string {
	if text := strings.Join(words, "`, `"); text != "" {
		return "`" + text + "`"
	}
	return ""
}
