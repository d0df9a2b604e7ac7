package kmod

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// kernelSymbol is a symbol that a kernel or one of its own modules exports.
type kernelSymbol struct {
	crc uint32
	// module is empty for the kernel itself, and where it is not known.
	module string
	// namespace, if there is one, must be imported by a module that uses the symbol.
	namespace string
}

type kernelSymbols map[string]kernelSymbol

// parseSymvers reads Module.symvers. Each line has a checksum, a symbol, its owner, the kind of export and perhaps a namespace.
func parseSymvers(text string) kernelSymbols {
	symbols := kernelSymbols{}
	for line := range strings.Lines(decodeText(text)) {
		words := strings.Fields(line)
		if len(words) < 3 || !strings.HasPrefix(words[0], "0x") {
			continue
		}
		crc, err := strconv.ParseUint(words[0], 0, 32)
		if err != nil {
			continue
		}
		symbol := kernelSymbol{crc: uint32(crc)}
		owner := words[2]
		switch {
		case len(words) < 5:
		case strings.HasPrefix(words[4], "EXPORT_"): // Linux 5.4 and 5.5 put the namespace first.
			symbol.namespace = words[2]
			owner = words[3]
		default:
			symbol.namespace = words[4]
		}
		if owner != "vmlinux" {
			symbol.module = NameOf(owner)
		}
		symbols[words[1]] = symbol
	}
	return symbols
}

// outOfReach says why a module that was built for another kernel cannot use the symbol, or is empty.
func (s kernelSymbol) outOfReach(m *Module) string {
	switch {
	case s.module != "" && !slices.Contains(m.Depends, s.module):
		return fmt.Sprintf("has moved to the module %s, which it does not depend on", s.module)
	case s.namespace != "" && !slices.Contains(m.namespaces, s.namespace):
		return fmt.Sprintf("is in the namespace %s, which it does not import", s.namespace)
	}
	return ""
}
