package lustre

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func (t tree) read(m Mount, detailed bool) (Client, error) {
	var client Client
	targets := t.targets(m.Instance)
	if len(targets) == 0 {
		return client, fmt.Errorf("%s: %w", m.Instance.name(), os.ErrNotExist)
	}
	for _, target := range append(targets, Import{Target: "MGS", Kind: snapshot.MGS}) {
		target, err := t.readImport(m, target)
		if err != nil {
			// A device that is being set up or taken down has no state yet.
			if target.Kind == snapshot.MGS {
				continue
			}
			target.State = New
		}
		client.Imports = append(client.Imports, target)
	}
	if detailed {
		client.Requests = t.readRequests(m, client.Imports)
		text, _ := t.readFile(m.dir(targets[0]) + "import")
		client.ServerVersion = parseImport(text).serverVersion
		if text, err := t.readFile("llite/" + m.Instance.name() + "/stats"); err == nil {
			client.IO = parseStats(text)
		}
	}
	return client, nil
}

// readImport needs only files that lockdown leaves open.
func (t tree) readImport(m Mount, target Import) (Import, error) {
	dir := m.dir(target)
	history, err := t.readFile(dir + "state")
	if err != nil {
		return target, err
	}
	target.State, target.Evictions = parseState(history)
	text, _ := t.readFile(dir + "import")
	details := parseImport(text)
	target.Server = details.current
	target.Servers = details.servers
	target.NoAddress = details.noAddress
	target.SinceReply = details.sinceReply
	target.FailedOver = len(details.servers) > 1 && connectedAtSecondTry(history)
	if text == "" {
		target.Server = t.label(m, target)
	} else {
		// The state is taken with the server that it belongs to.
		target.State = cmp.Or(details.state, target.State)
	}
	if target.Kind != snapshot.MGS {
		active, _ := t.readFile(dir + "active")
		target.Deactivated = active == "0"
	}
	if target.Kind == snapshot.OST && !target.State.Healthy() {
		bytes, err := t.unwrittenTo(m, target)
		target.Unwritten = bytes > 0 || err != nil
	}
	return target, nil
}

// label returns the name under which an import knows its present server. Up to Lustre 2.16 that is the server's first
// NID, which may be on a network that this node does not have.
func (t tree) label(m Mount, target Import) nid.NID {
	connection, _ := t.readFile(m.dir(target) + kindFiles[target.Kind].prefix + "_conn_uuid")
	return parseConnection(connection)
}

// parseConnection reads a *_conn_uuid file. An MGS connection may be named MGC10.0.0.1@tcp_0, and a missing one is <none>.
func parseConnection(text string) nid.NID {
	text, _, _ = strings.Cut(strings.TrimPrefix(text, "MGC"), "_")
	if server, err := nid.ParseNID(text); err == nil && strings.Contains(text, "@") && !server.IsName() {
		return server
	}
	return nid.NID{}
}

func parseState(text string) (state ImportState, evictions []int64) {
	for line := range strings.Lines(text) {
		if current, found := strings.CutPrefix(line, "current_state:"); found {
			state = ImportState(strings.TrimSpace(current))
		}
		var at int64
		if strings.Contains(line, string(Evicted)) {
			if _, err := fmt.Sscanf(strings.TrimSpace(line), "- [ %d,", &at); err == nil {
				evictions = append(evictions, at)
			}
		}
	}
	return state, evictions
}

// connectedAtSecondTry reports whether a state's history is just one try that failed and one that worked.
func connectedAtSecondTry(history string) bool {
	var states []ImportState
	for line := range strings.Lines(history) {
		if _, entry, found := strings.Cut(line, ", "); found {
			states = append(states, ImportState(strings.Trim(entry, " ]\n")))
		}
	}
	return slices.Equal(states, []ImportState{Connecting, Disconnected, Connecting, Full})
}

type importDetails struct {
	state         ImportState
	serverVersion string
	current       nid.NID
	servers       []nid.NID
	noAddress     bool
	sinceReply    time.Duration
}

// parseImport picks lines out of an import file. That looks like YAML but is not always valid as such.
func parseImport(text string) importDetails {
	var details importDetails
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch key {
		case "state":
			details.state = ImportState(value)
		case "target_version":
			details.serverVersion = value
		case "current_connection":
			details.current = parseConnection(strings.Trim(value, `"`))
		case "failover_nids":
			details.servers = parseServers(value)
			details.noAddress = strings.Trim(value, "[ ]") == ""
		case "idle":
			// The kernel counts whole seconds of the wall clock, which may have been set back.
			if seconds, err := strconv.ParseUint(strings.TrimSuffix(value, " sec"), 10, 32); err == nil {
				details.sinceReply = time.Duration(seconds+1) * time.Second
			}
		}
	}
	return details
}

func parseServers(list string) (servers []nid.NID) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(`[], "`, r) }) {
		if server := parseConnection(text); server != (nid.NID{}) && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

// cut leaves the connection to the MGS, which superblocks share.
func (t tree) cut(m Mount) error {
	var errs []error
	for _, target := range t.targets(m.Instance) {
		err := t.writeFile(m.dir(target)+"active", "0")
		// An unmount that the first writes have freed takes the other devices away.
		if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, unix.ENODEV) {
			errs = append(errs, fmt.Errorf("deactivate %s: %w", target.Target, err))
		}
	}
	return errors.Join(errs...)
}
