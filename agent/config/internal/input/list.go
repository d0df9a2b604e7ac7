package input

import (
	"encoding/json"
	"strings"
)

// A cutUpList is a List, or a bare sequence, whose items can be parsed one at a time.
type cutUpList struct {
	// envelope is the List without its items. It is empty for a bare sequence.
	envelope piece
	// items stop at one more than maxObjects.
	items []piece
}

// cutList finds the items of a document in JSON, or in YAML's block style. It checks no more of the syntax than that takes.
func cutList(document piece) (cutUpList, bool) {
	start := 0
	for line := range strings.Lines(document.text) {
		if isMarker(line, "---") && !hasContent(line[3:]) || !hasContent(line) {
			start += len(line)
			continue
		}
		break
	}
	document = piece{text: document.text[start:], firstLine: document.lineAt(start)}
	if first := strings.TrimSpace(document.text); strings.HasPrefix(first, "{") || strings.HasPrefix(first, "[") {
		return cutJSONList(document)
	}
	return cutBlockList(document)
}

func (p piece) lineAt(offset int) int { return p.firstLine + strings.Count(p.text[:offset], "\n") }

// without returns the piece with a part taken out.
func (p piece) without(start, end int) piece {
	return piece{text: p.text[:start] + p.text[end:], firstLine: p.firstLine}
}

// cutBlockList goes by indentation: an item runs from its dash to the next line that is indented no further.
// Each item keeps its dash, and so is a sequence of one.
func cutBlockList(document piece) (cutUpList, bool) {
	var list cutUpList
	start, found := findBlockItems(document.text)
	if !found {
		return list, false
	}
	end, itemStart, dashColumn := start, start, -1
	number := document.lineAt(start)
	for raw := range strings.Lines(document.text[start:]) {
		line := cleanLine(raw)
		content := strings.TrimLeft(line, " ")
		column := len(line) - len(content)
		if hasContent(content) && (dashColumn < 0 || column <= dashColumn) {
			if !isMarker(content, "-") || column < dashColumn {
				break
			}
			if len(list.items) > maxObjects {
				return list, true
			}
			itemStart, dashColumn = end, column
			list.items = append(list.items, piece{firstLine: number})
		}
		end += len(raw)
		number++
		if len(list.items) > 0 {
			list.items[len(list.items)-1].text = document.text[itemStart:end]
		}
	}
	list.envelope = document.without(start, end)
	return list, len(list.items) > 0
}

// findBlockItems returns the offset of the line after `items:`, or 0 for a bare sequence.
func findBlockItems(text string) (int, bool) {
	if isMarker(text, "-") {
		return 0, true
	}
	offset := 0
	for line := range strings.Lines(text) {
		offset += len(line)
		if rest, ok := strings.CutPrefix(line, "items:"); ok {
			return offset, !hasContent(rest)
		}
	}
	return 0, false
}

func cutJSONList(document piece) (cutUpList, bool) {
	var list cutUpList
	decoder := json.NewDecoder(strings.NewReader(document.text))
	isBare, found := findJSONItems(decoder)
	if !found {
		return list, false
	}
	start := int(decoder.InputOffset())
	counted, number := 0, document.firstLine
	var item json.RawMessage
	for decoder.More() {
		if decoder.Decode(&item) != nil {
			return list, false
		}
		if len(list.items) > maxObjects {
			return list, true
		}
		end := int(decoder.InputOffset())
		itemStart := end - len(item)
		number += strings.Count(document.text[counted:itemStart], "\n")
		counted = itemStart
		list.items = append(list.items, piece{text: document.text[itemStart:end], firstLine: number})
	}
	if bracket, err := decoder.Token(); err != nil || bracket != json.Delim(']') {
		return list, false
	}
	end := int(decoder.InputOffset())
	if isBare {
		return list, strings.TrimSpace(document.text[end:]) == ""
	}
	list.envelope = document.without(start, end-len("]"))
	return list, true
}

// findJSONItems reads up to and including the bracket that opens the items.
func findJSONItems(decoder *json.Decoder) (isBare, found bool) {
	if first, err := decoder.Token(); err != nil || first == json.Delim('[') {
		return true, err == nil
	}
	for decoder.More() {
		key, err := decoder.Token()
		if key == "items" {
			bracket, _ := decoder.Token()
			return false, bracket == json.Delim('[')
		}
		if err != nil || decoder.Decode(new(json.RawMessage)) != nil {
			break
		}
	}
	return false, false
}
