package lustre

import (
	"errors"
	"fmt"
	"os"
	"strings"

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
		if detailed {
			text, _ := t.readFile(m.dir(target) + "import")
			details := parseImport(text)
			target.FailedOver = target.State == Full && details.failedOver()
			if client.ServerVersion == "" {
				client.ServerVersion = details.serverVersion
			}
		}
		client.Imports = append(client.Imports, target)
	}
	if detailed {
		if text, err := t.readFile("llite/" + m.Instance.name() + "/stats"); err == nil {
			client.IO = parseStats(text)
		}
	}
	return client, nil
}

// readImport uses only files that lockdown leaves open.
func (t tree) readImport(m Mount, target Import) (Import, error) {
	dir := m.dir(target)
	text, err := t.readFile(dir + "state")
	if err != nil {
		return target, err
	}
	target.State, target.Evictions = parseState(text)
	connection, _ := t.readFile(dir + kindFiles[target.Kind].prefix + "_conn_uuid")
	target.Server = parseConnection(connection)
	if target.Kind != snapshot.MGS {
		active, _ := t.readFile(dir + "active")
		target.Deactivated = active == "0"
	}
	return target, nil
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

type importDetails struct {
	serverVersion string
	current       string
	failover      []string
}

// failedOver reports whether a partner serves the target. The list keeps the order of the configuration unless a failover has moved an entry to its front.
func (d importDetails) failedOver() bool {
	return len(d.failover) > 1 && d.current != "" && d.current != d.failover[0]
}

// parseImport picks lines out of an import file. That looks like YAML but is not always valid as such.
func parseImport(text string) importDetails {
	var details importDetails
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		values := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`[], "`, r) })
		if len(values) == 0 {
			continue
		}
		switch key {
		case "target_version":
			details.serverVersion = values[0]
		case "current_connection":
			details.current = values[0]
		case "failover_nids":
			details.failover = values
		}
	}
	return details
}

func (t tree) reconnect(m Mount, targets []Import) error {
	var errs []error
	for _, target := range targets {
		// The write would disconnect a working import, so look again just before it.
		target, err := t.readImport(m, target)
		if err != nil || target.State != Disconnected || target.Deactivated || target.Server == (nid.NID{}) {
			continue
		}
		err = t.writeFile(m.dir(target)+"import", "connection="+target.Server.String())
		if errors.Is(err, os.ErrPermission) && target.Kind == snapshot.OST {
			// Lockdown closes the import file of 2.17. This wakes the pinger, which serves all imports.
			err = t.writeFile(m.dir(target)+"idle_connect", "1")
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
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
