package pack

import (
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lustre-agent/lustre-agent/kmod"
)

// writeDependencies writes modules.dep, and the binary form that modprobe reads, so that KMM can load the tree.
// The kernel's own modules, if resolved has them, are named by their paths on a node.
func writeDependencies(dir, release string, packed []*kmod.Module, resolved kmod.Set) error {
	paths, depends := map[string]string{}, map[string][]string{}
	for _, step := range resolved {
		if _, file, ok := strings.Cut(filepath.ToSlash(step.Path), "/modules/"+release+"/"); ok {
			paths[step.Name], depends[step.Name] = "/lib/modules/"+release+"/"+file, step.Depends
		}
	}
	for _, m := range packed {
		paths[m.Name], depends[m.Name] = fileOf(m), m.Depends
	}
	lines := map[string]string{}
	var text strings.Builder
	for _, m := range packed {
		// modprobe loads a line from right to left.
		var order []string
		seen := map[string]bool{}
		var visit func(name string)
		visit = func(name string) {
			if paths[name] != "" && !seen[name] {
				seen[name] = true
				for _, dependency := range depends[name] {
					visit(dependency)
				}
				order = slices.Insert(order, 0, paths[name])
			}
		}
		visit(m.Name)
		order[0] += ":"
		lines[m.Name] = strings.Join(order, " ")
		text.WriteString(lines[m.Name] + "\n")
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "modules.dep"), []byte(text.String()), 0o644),
		os.WriteFile(filepath.Join(dir, "modules.dep.bin"), encodeIndex(lines), 0o644),
	)
}

// libkmod's index is a trie. A reference to a node is its offset, with flags for the parts that the node has.
const (
	indexMagic      = 0xB007F457
	indexVersion    = 0x00020001
	nodeHasValues   = 0x40000000
	nodeHasChildren = 0x20000000
)

func encodeIndex(values map[string]string) []byte {
	be := binary.BigEndian
	out := be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, indexMagic), indexVersion), 0)
	// node writes the trie of sorted keys that share their first depth bytes, children first.
	var node func(keys []string, depth int) uint32
	node = func(keys []string, depth int) uint32 {
		var flags uint32
		var own, children []byte
		if len(keys[0]) == depth {
			const count, priority = 1, 0
			own = append(be.AppendUint32(be.AppendUint32(nil, count), priority), values[keys[0]]+"\x00"...)
			keys, flags = keys[1:], nodeHasValues
		}
		if len(keys) > 0 {
			first, last := keys[0][depth], keys[len(keys)-1][depth]
			children, flags = []byte{first, last}, flags|nodeHasChildren
			for c := int(first); c <= int(last); c++ {
				var child uint32
				if below := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return int(key[depth]) != c }); len(below) > 0 {
					child = node(below, depth+1)
				}
				children = be.AppendUint32(children, child)
			}
		}
		offset := uint32(len(out))
		out = append(append(out, children...), own...)
		return offset | flags
	}
	root := node(slices.Sorted(maps.Keys(values)), 0)
	be.PutUint32(out[8:], root)
	return out
}
