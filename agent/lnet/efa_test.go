package lnet

import (
	"os"
	"reflect"
	"testing"
	"testing/fstest"
)

func TestEFADevicesAreInTheOrderOfTheBus(t *testing.T) {
	files := fstest.MapFS{
		"devices/system/node/node0/cpulist": {Data: []byte("0-47\n")},
		"devices/system/node/node1/cpulist": {Data: []byte("48-95\n")},
	}
	for _, device := range []struct{ name, address, driver, node string }{
		{"rdmap164s0", "0000:a4:00.0", "efa", "1"},
		{"rdmap79s0", "0000:4f:00.0", "efa", "0"},
		{"mlx5_0", "0000:05:00.0", "mlx5_core", "0"},
	} {
		files["class/infiniband/"+device.name+"/device"] = &fstest.MapFile{Mode: os.ModeSymlink, Data: []byte("../../../pci/" + device.address)}
		files["pci/"+device.address+"/driver"] = &fstest.MapFile{Mode: os.ModeSymlink, Data: []byte("../drivers/" + device.driver)}
		files["pci/"+device.address+"/numa_node"] = &fstest.MapFile{Data: []byte(device.node + "\n")}
	}
	sys := t.TempDir()
	if err := os.CopyFS(sys, files); err != nil {
		t.Fatal(err)
	}
	names, nodes := readEFA(sys)
	want := []NUMANode{{"0-47", []string{"rdmap79s0"}}, {"48-95", []string{"rdmap164s0"}}}
	if !reflect.DeepEqual(names, []string{"rdmap79s0", "rdmap164s0"}) || !reflect.DeepEqual(nodes, want) {
		t.Errorf("got %v on %v; want %v", names, nodes, want)
	}
}
