package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/doctor"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

// writeStatus prints a snapshot, which it changes.
func writeStatus(w io.Writer, node *snapshot.Node) error {
	nameSlowestTargets(node.FileSystems)
	nameSlowestTargets(node.Foreign)
	if node.StaleSeconds == 0 {
		return doctor.WriteStatus(w, node)
	}
	var text strings.Builder
	if err := doctor.WriteStatus(&text, node); err != nil {
		return err
	}
	// The summary, after the last empty line, would speak for the present.
	rows := text.String()[:strings.LastIndex(text.String(), "\n\n")+1]
	_, err := fmt.Fprintf(w, "%s\nnot ready: the agent's last report, shown above, is %v old\n", rows, seconds(node.StaleSeconds))
	return err
}

// nameSlowestTargets adds what the agent's own messages leave out, since it changes at each read.
func nameSlowestTargets(fileSystems []snapshot.FileSystem) {
	for i := range fileSystems {
		fs := &fileSystems[i]
		if fs.Ready && fs.Requests != nil && fs.Requests.SlowestTarget != "" {
			took := seconds(fs.Requests.SlowestSeconds).Round(100 * time.Microsecond)
			fs.Message += fmt.Sprintf("; slowest: %s, %v a request", fs.Requests.SlowestTarget, took)
		}
	}
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
