package input

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxExpanded bounds a file once its aliases are written out: a byte for each byte of text, and for each value.
	maxExpanded = 2 * MaxFileSize
	// maxDocuments is more than the size limit leaves room for, unless they are next to empty.
	maxDocuments = 10000
)

// Document is one YAML document that is not empty, or one item of a List.
type Document struct {
	File string
	Root *yaml.Node
}

// Documents parses a file's text. A syntax error spoils only its own document.
func Documents(file, text string) ([]Document, Findings) {
	var documents []Document
	var errs Findings
	budget := maxExpanded
	pieces := splitDocuments(text)
	if len(pieces) > maxDocuments {
		return nil, Findings{Findingf(file, 0, "the file holds more than %d documents; split it into several", maxDocuments)}
	}
	for _, piece := range pieces {
		decoder := yaml.NewDecoder(strings.NewReader(piece.text))
		for len(errs) <= MaxFindings {
			var node yaml.Node
			if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				errs = append(errs, piece.syntaxError(file, err))
				break
			}
			root := node.Content[0]
			shiftLines(root, piece.firstLine-1)
			if budget -= expandedSize(root, map[*yaml.Node]int{}); budget < 0 {
				return nil, append(errs, Findingf(file, root.Line, "its aliases expand to more than %d MiB, or refer to themselves; write the values out", maxExpanded>>20))
			}
			if !isNull(root) {
				documents = append(documents, Document{File: file, Root: root})
			}
		}
	}
	return documents, errs
}

type piece struct {
	text      string
	firstLine int
}

// A no-break space comes with text that was copied from a web page. Where it is structure, it can only mean a blank.
var structure = regexp.MustCompile(`^[ \x{a0}-]*([\w./"*-]+:[ \x{a0}]+)?`)

// splitDocuments cuts at each document marker, as kubectl does, and drops the pieces that hold only comments.
func splitDocuments(text string) []piece {
	var pieces []piece
	var current strings.Builder
	number, first, hasContent := 0, 1, false
	finish := func() {
		if hasContent {
			pieces = append(pieces, piece{text: current.String(), firstLine: first})
		}
		current.Reset()
		first, hasContent = number, false
	}
	for line := range strings.Lines(text) {
		number++
		if strings.Contains(line, "\u00a0") {
			end := len(structure.FindString(line))
			line = strings.ReplaceAll(line[:end], "\u00a0", " ") + line[end:]
		}
		content := strings.TrimSpace(line)
		switch {
		case isMarker(line, "---"):
			finish()
			content = strings.TrimSpace(line[3:])
		case isMarker(line, "..."), strings.HasPrefix(line, "%YAML"):
			finish()
			line, content = "\n", ""
		case content == "":
			// YAML refuses a tab even on an empty line.
			line = "\n"
		}
		hasContent = hasContent || content != "" && content[0] != '#'
		current.WriteString(line)
	}
	finish()
	return pieces
}

func isMarker(line, marker string) bool {
	rest, ok := strings.CutPrefix(line, marker)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], " \t\n"))
}

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// usualSuspects explain a syntax error better than the parser, which often blames a later line.
	usualSuspects = []struct {
		line       *regexp.Regexp
		cause, fix string
	}{
		{regexp.MustCompile("(?m)^```"), "the line is a Markdown fence", "remove it"},
		{regexp.MustCompile(`(?m)^[ \t]*/[/*]`), "the line is a comment of another language", "start it with '#'"},
		{regexp.MustCompile(`(?m)^ *\t`), "the line is indented with a tab", "use blanks"},
	}
)

func (p piece) syntaxError(file string, err error) Finding {
	cause, line := err.Error(), 1
	if match := yamlError.FindStringSubmatch(cause); match != nil {
		cause = cause[len(match[0]):]
		if n, err := strconv.Atoi(match[1]); err == nil {
			line = n
		}
	}
	fix := "check the indentation, quotes and brackets here, and that the file is complete"
	for _, suspect := range usualSuspects {
		if at := suspect.line.FindStringIndex(p.text); at != nil {
			line, cause, fix = 1+strings.Count(p.text[:at[0]], "\n"), suspect.cause, suspect.fix
			break
		}
	}
	return Findingf(file, p.firstLine+line-1, "not valid YAML: %.200s; %s", cause, fix)
}

func shiftLines(node *yaml.Node, by int) {
	node.Line += by
	for _, child := range node.Content {
		shiftLines(child, by)
	}
}

// expandedSize measures a node without expanding it. It stops counting past the limit, where a cycle also ends.
func expandedSize(node *yaml.Node, anchored map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		if size, done := anchored[node.Alias]; done {
			return size
		}
		return maxExpanded + 1
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), maxExpanded+1)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// Pair is one entry of a mapping.
type Pair struct{ Key, Value *yaml.Node }

// Pairs returns a mapping's entries with aliases resolved and merge keys applied. Repeated keys stay.
// It returns nothing for any other node, or nil.
func Pairs(node *yaml.Node) []Pair {
	if node == nil || resolve(node).Kind != yaml.MappingNode {
		return nil
	}
	content := resolve(node).Content
	var pairs []Pair
	var merged []*yaml.Node
	for i := 0; i+1 < len(content); i += 2 {
		key, value := resolve(content[i]), resolve(content[i+1])
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.MappingNode:
			merged = append(merged, value)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			pairs = append(pairs, Pair{key, value})
		}
	}
	if len(merged) == 0 {
		return pairs
	}
	taken := map[string]bool{}
	for _, pair := range pairs {
		taken[pair.Key.Value] = true
	}
	for _, source := range merged {
		for _, pair := range Pairs(source) {
			if !taken[pair.Key.Value] {
				taken[pair.Key.Value] = true
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

// Items returns a sequence's items with aliases resolved. It returns nothing for any other node, or nil.
func Items(node *yaml.Node) []*yaml.Node {
	if node == nil || resolve(node).Kind != yaml.SequenceNode {
		return nil
	}
	var items []*yaml.Node
	for _, item := range resolve(node).Content {
		items = append(items, resolve(item))
	}
	return items
}

// Lookup follows keys down from a node. It returns nil if one is missing.
func Lookup(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		pairs := Pairs(node)
		node = nil
		for _, pair := range pairs {
			if pair.Key.Value == key {
				node = pair.Value
				break
			}
		}
	}
	return node
}

// Scalar returns the text of the value that [Lookup] finds, or "".
func Scalar(node *yaml.Node, keys ...string) string {
	if node = Lookup(node, keys...); node == nil || isNull(node) {
		return ""
	}
	return node.Value
}
