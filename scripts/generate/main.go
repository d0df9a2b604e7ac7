// Command generate writes the dashboards, the kustomize manifests and the reference pages.
// Run it from the repository's root. `make check-generated` fails when one of those files is stale.
package main

import (
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
)

// files maps a path below the repository's root to its content.
type files map[string][]byte

func main() {
	log.SetFlags(0)
	generated, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range generated {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func generate() (files, error) {
	all := files{}
	for _, part := range []func() (files, error){dashboards, kustomizations, metricsPage, resourcesPage, valuesPage, commandsPage} {
		some, err := part()
		if err != nil {
			return nil, err
		}
		maps.Copy(all, some)
	}
	return all, nil
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return out, nil
}
