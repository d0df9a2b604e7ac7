package synth

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// WriteFile writes a file and the directories above it.
func WriteFile[T string | []byte](t testing.TB, path string, content T) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// Write writes modules into dir.
func Write(t testing.TB, dir string, modules ...Module) {
	t.Helper()
	for _, m := range modules {
		WriteFile(t, filepath.Join(dir, m.Name+".ko"), m.Bytes())
	}
}

// InstallKernel puts a kernel's tree, with sunrpc in it, under root, and returns the tree.
func InstallKernel(t testing.TB, root, release string) string {
	t.Helper()
	tree := filepath.Join(root, "lib/modules", release)
	Write(t, filepath.Join(tree, "kernel/net"), InTree(release, "sunrpc"))
	WriteFile(t, filepath.Join(tree, "modules.dep"), "kernel/net/sunrpc.ko:\n")
	WriteFile(t, filepath.Join(tree, "modules.builtin"), "kernel/fs/ext4/ext4.ko\n")
	return tree
}

// Symvers spells symbols as Module.symvers does.
func Symvers(symbols map[string]uint32) string {
	var text strings.Builder
	for name, crc := range symbols {
		fmt.Fprintf(&text, "0x%08x\t%s\tvmlinux\tEXPORT_SYMBOL\t\n", crc, name)
	}
	return text.String()
}
