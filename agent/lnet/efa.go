package lnet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// NUMANode is a group of processors, with the EFA devices that are attached to it.
type NUMANode struct {
	// CPUs is the kernel's list, such as "0-47,96-143".
	CPUs       string
	EFADevices []string
}

// readEFA returns the EFA devices in the order of their PCI addresses and, if there are any, the NUMA nodes.
func readEFA(sys string) (names []string, nodes []NUMANode) {
	type device struct {
		name, address string
		node          int
	}
	read := func(path string) string {
		text, _ := os.ReadFile(path) // What cannot be read is not known.
		return strings.TrimSpace(string(text))
	}
	var devices []device
	paths, _ := filepath.Glob(sys + "/class/infiniband/*")
	for _, path := range paths {
		if driver, _ := os.Readlink(path + "/device/driver"); filepath.Base(driver) == "efa" {
			address, _ := os.Readlink(path + "/device")
			node, _ := strconv.Atoi(read(path + "/device/numa_node"))
			// A host with one node gives -1.
			devices = append(devices, device{filepath.Base(path), filepath.Base(address), max(node, 0)})
		}
	}
	if len(devices) == 0 {
		return nil, nil
	}
	for {
		cpus := read(fmt.Sprintf("%s/devices/system/node/node%d/cpulist", sys, len(nodes)))
		if cpus == "" {
			break
		}
		nodes = append(nodes, NUMANode{CPUs: cpus})
	}
	slices.SortFunc(devices, func(a, b device) int { return cmp.Compare(a.address, b.address) })
	for _, d := range devices {
		names = append(names, d.name)
		if d.node < len(nodes) {
			nodes[d.node].EFADevices = append(nodes[d.node].EFADevices, d.name)
		}
	}
	return names, nodes
}
