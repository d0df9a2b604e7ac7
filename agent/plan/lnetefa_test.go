package plan

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/lnet"
)

// efaNode has so many devices, shared evenly among NUMA nodes that have these processors.
func efaNode(devices int, cpus ...string) LNetInput {
	in := bareNode()
	efa(&in)
	in.State.EFADevices = nil
	for _, list := range cpus {
		node := lnet.NUMANode{CPUs: list}
		for range devices / len(cpus) {
			name := fmt.Sprint(len(in.State.EFADevices))
			node.EFADevices = append(node.EFADevices, name)
			in.State.EFADevices = append(in.State.EFADevices, name)
		}
		in.State.NUMANodes = append(in.State.NUMANodes, node)
	}
	return in
}

// efaInterfaces spells each device that is added, with its partition after a colon.
func efaInterfaces(in LNetInput) string {
	var words []string
	for _, ni := range LNet(in).AddInterfaces {
		switch {
		case !isEFA(ni.Net):
		case ni.Partition == nil:
			words = append(words, ni.Link)
		default:
			words = append(words, fmt.Sprintf("%s:%d", ni.Link, *ni.Partition))
		}
	}
	return strings.Join(words, " ")
}

func TestEFADevicesAndTheirPartitions(t *testing.T) {
	const eightPartitions = "0[0-11,96-107] 1[12-23,108-119] 2[24-35,120-131] 3[36-47,132-143] " +
		"4[48-59,144-155] 5[60-71,156-167] 6[72-83,168-179] 7[84-95,180-191]"
	twoSockets := []string{"0-47,96-143", "48-95,144-191"}
	for _, tt := range []struct {
		name                string
		in                  LNetInput
		pattern, interfaces string
	}{
		{"32 devices", efaNode(32, twoSockets...), eightPartitions, "0:0 4:1 8:2 12:3 16:4 20:5 24:6 28:7"},
		{"16 devices", efaNode(16, twoSockets...), eightPartitions, "0:0 2:1 4:2 6:3 8:4 10:5 12:6 14:7"},
		{"4 devices need no more partitions than there are nodes", efaNode(4, twoSockets...), "", "0 3"},
		{"1 device", efaNode(1, "0-63"), "", "0"},
		{"processors that cannot be shared out", efaNode(2, "0,2,4,6"), "", "0 1"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			want := map[string]map[string]string{"kefalnd": {"ipif_name": "eth1", "peer_credits": "32"}}
			if tt.pattern != "" {
				want["libcfs"] = map[string]string{"cpu_pattern": tt.pattern}
				want["lnet"] = want["libcfs"]
			}
			if got := EFAParameters(tt.in); !reflect.DeepEqual(got, want) {
				t.Errorf("the parameters are %v; want %v", got, want)
			}
			tt.in.CPUPattern = tt.pattern
			if got := efaInterfaces(tt.in); got != tt.interfaces {
				t.Errorf("the interfaces are %q; want %q", got, tt.interfaces)
			}
			tt.in.CPUPattern = "N"
			if got := efaInterfaces(tt.in); strings.Contains(got, ":") {
				t.Errorf("under someone else's partitions the interfaces are %q; want none tied to one", got)
			}
		})
	}
}
