package input

import "strings"

// maxObjects is more than [MaxDumpSize] leaves room for, unless they are next to empty.
const maxObjects = 250_000

// Stream calls visit for each object of a file, in order, and returns the file's faults.
//
// A parsed document takes many times the memory of its text. So a List that is larger than [MaxFileSize]
// is cut into its items, and one item is parsed at a time. An alias in such a List cannot refer to another item.
func Stream(file, text string, visit func(Object)) Findings {
	return stream(file, text, MaxFileSize, visit)
}

func stream(file, text string, largestPiece int, visit func(Object)) Findings {
	s := &streamer{
		parser:       parser{file: file, budget: max(maxExpanded, 2*len(text))},
		largestPiece: largestPiece,
		visit:        visit,
	}
	for document := range splitDocuments(text) {
		if len(document.text) <= largestPiece {
			s.read(document, "", "")
		} else {
			s.readList(document)
		}
		if s.hasFailed() {
			break
		}
	}
	return s.errs
}

type streamer struct {
	parser
	largestPiece int
	visit        func(Object)
	pieces       int
}

func (s *streamer) hasFailed() bool {
	return s.budget < 0 || len(s.errs) > MaxFindings || s.pieces > maxObjects
}

func (s *streamer) failf(line int, format string, args ...any) {
	s.errs = append(s.errs, Findingf(s.file, line, format, args...))
}

// parseWithinLimits also refuses documents that were joined without a marker, of which only the first would be read.
func (s *streamer) parseWithinLimits(p piece) []Document {
	if s.pieces++; s.pieces > maxObjects {
		s.failf(0, "the file holds more than %d objects; split it into several", maxObjects)
		return nil
	}
	if len(p.text) > s.largestPiece {
		s.failf(p.firstLine, "what starts here is larger than %d MiB, the limit for one object; "+
			"remove it or, if it is a List, check that it is complete and as kubectl prints it", MaxFileSize>>20)
		return nil
	}
	documents := s.parse(p)
	for _, document := range documents {
		if key := RepeatedKey(document.Root); key != nil && Lookup(document.Root, "kind") != nil {
			s.failf(key.Line, "%.100s is set twice; put a line with --- between two resources or Lists", key.Value)
			return nil
		}
	}
	return documents
}

// read takes the type that an object has if it states none.
func (s *streamer) read(p piece, apiVersion, kind string) {
	for _, document := range s.parseWithinLimits(p) {
		for _, object := range document.objects(apiVersion, kind) {
			s.visit(object)
		}
	}
}

func (s *streamer) readList(document piece) {
	list, ok := cutList(document)
	if !ok {
		s.read(document, "", "")
		return
	}
	before := len(s.errs)
	var apiVersion, itemKind string
	for _, envelope := range s.parseWithinLimits(list.envelope) {
		var isList bool
		apiVersion = Scalar(envelope.Root, "apiVersion")
		if itemKind, isList = strings.CutSuffix(Scalar(envelope.Root, "kind"), "List"); !isList {
			s.failf(document.firstLine, "it has items, but no `kind: List`; check that the file is complete")
		}
	}
	if len(s.errs) > before {
		// The envelope's lines are not the file's, since the items were taken out.
		s.errs[before].Line = document.firstLine
		return
	}
	for _, item := range list.items {
		if s.read(item, apiVersion, itemKind); s.hasFailed() {
			return
		}
	}
}
