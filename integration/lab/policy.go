package lab

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

//go:embed policy
var policyFiles embed.FS

// policyVersion is the newest binary format that the guests' kernel and systemd read.
const policyVersion = "33"

// compilePolicy returns the binary SELinux policy made of the base and these files of the policy directory.
func compilePolicy(names []string) ([]byte, error) {
	source := categories()
	for _, name := range append([]string{"base"}, names...) {
		text, err := policyFiles.ReadFile("policy/" + name + ".cil")
		if err != nil {
			return nil, err
		}
		source += string(text)
	}
	dir, err := cached("policy-"+digest(source), func(dir string) error {
		input := filepath.Join(dir, "policy.cil")
		if err := os.WriteFile(input, []byte(source), 0o644); err != nil {
			return err
		}
		return runAll([]string{
			"secilc", "--policyvers=" + policyVersion, "--output=" + filepath.Join(dir, "policy"), "--filecontext=" + os.DevNull, input,
		})
	})
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "policy"))
}

// categories declares the 1,024 of which a runtime gives each pod two.
func categories() string {
	var declarations, order strings.Builder
	for i := range 1024 {
		fmt.Fprintf(&declarations, "(category c%d)\n", i)
		fmt.Fprintf(&order, " c%d", i)
	}
	return declarations.String() + "(categoryorder (" + order.String() + "))\n"
}
