package input

import (
	"errors"
	"io"
	"iter"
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
	var pieces []piece
	for piece := range splitDocuments(text) {
		if pieces = append(pieces, piece); len(pieces) > maxDocuments {
			return nil, Findings{Findingf(file, 0, "the file holds more than %d documents; split it into several", maxDocuments)}
		}
	}
	var documents []Document
	p := parser{file: file, budget: maxExpanded}
	for _, piece := range pieces {
		if documents = append(documents, p.parse(piece)...); p.budget < 0 {
			return nil, p.errs
		}
	}
	return documents, p.errs
}

// A parser reads the pieces of one file.
type parser struct {
	file string
	// budget is what the rest of the file may expand to. Once it is negative, the file is refused.
	budget int
	errs   Findings
}

func (p *parser) parse(piece piece) []Document {
	var documents []Document
	piece.text = cleanLines(piece.text)
	decoder := yaml.NewDecoder(strings.NewReader(piece.text))
	for len(p.errs) <= MaxFindings {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			p.errs = append(p.errs, piece.syntaxError(p.file, err))
			break
		}
		root := node.Content[0]
		shiftLines(root, piece.firstLine-1)
		size := expandedSize(root, map[*yaml.Node]int{})
		if p.budget -= size; p.budget < 0 || size > maxExpanded {
			p.budget = -1
			p.errs = append(p.errs, Findingf(p.file, root.Line,
				"its aliases expand to more than %d MiB, or refer to themselves; write the values out", maxExpanded>>20))
			return nil
		}
		if !isNull(root) {
			documents = append(documents, Document{File: p.file, Root: root})
		}
	}
	return documents
}

// A piece is a part of a file that can be parsed alone.
type piece struct {
	text      string
	firstLine int
}

// A no-break space comes with text that was copied from a web page. Where it is structure, it can only mean a blank.
var structure = regexp.MustCompile(`^[ \x{a0}-]*([\w./"*-]+:[ \x{a0}]+)?`)

// cleanLine mends what YAML refuses and a reader cannot see.
func cleanLine(line string) string {
	if strings.Contains(line, "\u00a0") {
		end := len(structure.FindString(line))
		line = strings.ReplaceAll(line[:end], "\u00a0", " ") + line[end:]
	}
	if strings.TrimSpace(line) == "" {
		// YAML refuses a tab even on an empty line.
		return "\n"
	}
	return line
}

func cleanLines(text string) string {
	var cleaned strings.Builder
	cleaned.Grow(len(text))
	for line := range strings.Lines(text) {
		cleaned.WriteString(cleanLine(line))
	}
	return cleaned.String()
}

// hasContent is false for a line that is blank or a comment.
func hasContent(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && line[0] != '#'
}

// splitDocuments cuts at each document marker, as kubectl does, and drops the pieces that hold only comments.
func splitDocuments(text string) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		var start, end, number int
		firstLine, isEmpty := 1, true
		finish := func() bool { return isEmpty || yield(piece{text: text[start:end], firstLine: firstLine}) }
		for raw := range strings.Lines(text) {
			number++
			switch line := cleanLine(raw); {
			case isMarker(line, "---"):
				if !finish() {
					return
				}
				start, firstLine, isEmpty = end, number, !hasContent(line[3:])
			case isMarker(line, "..."), strings.HasPrefix(line, "%YAML"):
				if !finish() {
					return
				}
				start, firstLine, isEmpty = end+len(raw), number+1, true
			case isEmpty:
				isEmpty = !hasContent(line)
			}
			end += len(raw)
		}
		finish()
	}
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
	pairs := make([]Pair, 0, len(content)/2)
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

// RepeatedKey returns the second of two equal keys in a mapping, or nil. [Lookup] would see only the first.
func RepeatedKey(node *yaml.Node) *yaml.Node {
	seen := map[string]bool{}
	for _, pair := range Pairs(node) {
		if seen[pair.Key.Value] {
			return pair.Key
		}
		seen[pair.Key.Value] = true
	}
	return nil
}
