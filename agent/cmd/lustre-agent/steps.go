package main

import (
	"fmt"
	"io"
	"sync"

	"github.com/lustre-agent/lustre-agent/agent/node"
)

// stepLog gathers the steps that an agent takes and, as text, prints each as it ends.
type stepLog struct {
	out    io.Writer
	format outputFormat
	mu     sync.Mutex
	steps  []node.Step
}

func newStepLog(out io.Writer, format outputFormat) *stepLog {
	return &stepLog{out: out, format: format, steps: []node.Step{}}
}

func (l *stepLog) add(step node.Step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.steps = append(l.steps, step); l.format == outputText {
		printStep(l.out, fmt.Sprintf("%7.3fs", step.Seconds), step)
	}
}

func (l *stepLog) all() []node.Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.steps
}

func printStep(out io.Writer, lead string, step node.Step) {
	if step.Error != "" {
		step.Action += ": FAILS: " + step.Error
	}
	_, _ = fmt.Fprintf(out, "%s  %-8s %s\n", lead, step.Stage, step.Action)
}
