package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// GuestProgram is where the agent is installed in a guest.
const GuestProgram = "/usr/local/bin/lustre-agent"

// GuestNode is a guest that has the agent.
type GuestNode struct {
	*lab.Guest
	Lab *lab.Lab
	// PID is that of the agent that was started last.
	PID int
}

// Install puts the agent's program into a guest.
func Install(ctx context.Context, l *lab.Lab, g *lab.Guest, program string) (*GuestNode, error) {
	return &GuestNode{Guest: g, Lab: l}, g.Install(ctx, program, GuestProgram)
}

func commandLine(args []string) string {
	line := GuestProgram
	for _, arg := range args {
		line += " " + lab.Quote(arg)
	}
	return line
}

// Command implements [Node].
func (n *GuestNode) Command(ctx context.Context, args ...string) (lab.Result, error) {
	return n.Exec(ctx, "exec "+commandLine(args), nil)
}

// ConfigPath implements [Node].
func (n *GuestNode) ConfigPath() string { return "/etc/lustre-agent/config.yaml" }

// WriteConfig implements [Node].
func (n *GuestNode) WriteConfig(ctx context.Context, text string) error {
	return n.WriteFile(ctx, n.ConfigPath(), []byte(text))
}

func (n *GuestNode) logName() string { return n.Name + "-agent.log" }

// Start implements [Node].
func (n *GuestNode) Start(ctx context.Context, flags ...string) error {
	out, err := n.Run(ctx, fmt.Sprintf("%s >>%s/%s 2>&1 & echo $!", commandLine(append([]string{"run"}, flags...)), lab.SharedDir, n.logName()))
	if err == nil {
		n.PID, err = strconv.Atoi(out)
	}
	return err
}

// Stop implements [Node].
func (n *GuestNode) Stop(ctx context.Context, signal syscall.Signal) error {
	if n.PID == 0 {
		return errors.New("no agent was started")
	}
	if _, err := n.Run(ctx, fmt.Sprintf("kill -%d %d", signal, n.PID)); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if _, err := n.ReadFile(ctx, fmt.Sprintf("/proc/%d/comm", n.PID)); err != nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return ctx.Err()
}

// Log implements [Node].
func (n *GuestNode) Log() string {
	text, _ := os.ReadFile(filepath.Join(n.Lab.Dir(), n.logName())) // absent before the first start
	return string(text)
}

// HTTP implements [Node]. It uses the guest's first NIC.
func (n *GuestNode) HTTP() (string, *http.Client) {
	return "http://" + n.Addr().String() + ":9988", n.Lab.HTTPClient()
}

// CutOff implements [Node].
func (n *GuestNode) CutOff(server string) (func() error, error) {
	addr, err := netip.ParseAddr(server)
	if err != nil {
		return nil, err
	}
	return n.Lab.Inject(lab.Fault{Kind: lab.Blackhole, Server: addr, Client: n.Addr()})
}

// Footprint is what the agent and its children take together.
type Footprint struct {
	Processes, Threads, PSSKiB, AgentRSSKiB int
	// AnonymousKiB is the part of the PSS that the kernel cannot take back. The rest is clean pages of the program.
	AnonymousKiB int
	// CPU is the time that the threads which are still there have run, and AgentCPU that without the children's.
	CPU, AgentCPU time.Duration
}

// Footprint measures every process of the agent's program.
func (n *GuestNode) Footprint(ctx context.Context) (Footprint, error) {
	out, err := n.Run(ctx, `for p in /proc/[0-9]*; do
	[ "$p/exe" -ef `+GuestProgram+` ] || continue
	grep -HE '^(Threads|Pss|Rss|Anonymous):' $p/status $p/smaps_rollup || true
	sed "s|^|$p/ran: |" $p/task/*/schedstat || true
done`)
	var total Footprint
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		value, _ := strconv.Atoi(fields[1])
		label := fields[0]
		isAgent := strings.HasPrefix(label, fmt.Sprintf("/proc/%d/", n.PID))
		switch {
		case strings.HasSuffix(label, "Threads:"):
			total.Processes++
			total.Threads += value
		case strings.HasSuffix(label, "ran:"):
			total.CPU += time.Duration(value)
			if isAgent {
				total.AgentCPU += time.Duration(value)
			}
		case strings.HasSuffix(label, "Anonymous:"):
			total.AnonymousKiB += value
		case strings.HasSuffix(label, "Pss:"):
			total.PSSKiB += value
		case isAgent:
			total.AgentRSSKiB = value
		}
	}
	return total, err
}
