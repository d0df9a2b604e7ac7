package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// binaries is a lasting directory, so that go links only what has changed.
const binaries = ".cache/generate"

var (
	commandList = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	commandName = regexp.MustCompile(`(?m)^  (\S+)`)
)

func commandsPage() (files, error) {
	if _, err := output(exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binaries+"/",
		"./agent/cmd/lustre-agent", "./agent/cmd/lustre-agent-controller")); err != nil {
		return nil, err
	}
	p := newPage("Commands", "each command's --help", "Results go to standard output, logs and errors to standard error.")
	if err := p.command(nil); err != nil {
		return nil, err
	}
	return p.as("commands"), nil
}

// command adds the help of a command, and then of those below it.
func (p *page) command(words []string) error {
	cmd := exec.Command(filepath.Join(binaries, "lustre-agent"), append(slices.Clone(words), "--help")...)
	// Some defaults come from the environment, and the page must not.
	cmd.Env = []string{"HOME=~"}
	help, err := output(cmd)
	if err != nil {
		return err
	}
	p.heading(strings.TrimSpace("lustre-agent " + strings.Join(words, " ")))
	fmt.Fprintf(p, "\n```\n%s\n```\n", strings.TrimSpace(string(help)))
	list := commandList.FindSubmatch(help)
	if list == nil || slices.Contains(words, "completion") {
		return nil
	}
	for _, match := range commandName.FindAllSubmatch(list[1], -1) {
		if name := string(match[1]); name != "help" {
			if err := p.command(append(slices.Clone(words), name)); err != nil {
				return err
			}
		}
	}
	return nil
}
