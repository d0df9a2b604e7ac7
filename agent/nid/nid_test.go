package nid

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var spellings = []struct{ name, in, want string }{
	{"network zero is implied", "10.0.0.1@tcp0:10.0.0.2@tcp0:/testfs", "10.0.0.1@tcp:10.0.0.2@tcp:/testfs"},
	{"no network means tcp", "10.0.0.1:/testfs", "10.0.0.1@tcp:/testfs"},
	{"names with no network", "mgs1:mgs2:/testfs", "mgs1@tcp:mgs2@tcp:/testfs"},
	{
		"order and separators stay", "10.0.0.1@o2ib0,192.0.2.1@tcp1:10.0.0.2@o2ib0,192.0.2.2@tcp1:/testfs",
		"10.0.0.1@o2ib,192.0.2.1@tcp1:10.0.0.2@o2ib,192.0.2.2@tcp1:/testfs",
	},
	{"FSx", "fs-0123456789abcdef0.fsx.us-east-1.amazonaws.com@tcp:/3abcdbmv", "fs-0123456789abcdef0.fsx.us-east-1.amazonaws.com@tcp:/3abcdbmv"},
	{"a host name may start with a digit", "1mgs.example.com@o2ib:/testfs", "1mgs.example.com@o2ib:/testfs"},
	{"trailing slash", "10.0.0.1@tcp:/testfs/", "10.0.0.1@tcp:/testfs"},
	{"subdirectory", "10.0.0.1@tcp://testfs/a/./b//", "10.0.0.1@tcp:/testfs/a/b"},
	{"a subdirectory may look like a source", "10.0.0.1@tcp:/testfs/a:/b c@tcp", "10.0.0.1@tcp:/testfs/a:/b c@tcp"},
	{"blanks and capitals", " 10.0.0.1@TCP: 10.0.0.2 @tcp , mgs@tcp1 :/testfs\n", "10.0.0.1@tcp:10.0.0.2@tcp,mgs@tcp1:/testfs"},
	{"IPv6 is not split", "2001:DB8:0::1@tcp:/testfs", "2001:db8::1@tcp:/testfs"},
	{"IPv6 failover", "fd00::1@tcp:fd00:1:2:3:4:5:6:7@tcp1,10.0.0.1:/testfs", "fd00::1@tcp:fd00:1:2:3:4:5:6:7@tcp1,10.0.0.1@tcp:/testfs"},
	{"numeric networks", "0x10@kfi0:12@gni3,mgs@bxi3f2:0@lo:/testfs", "16@kfi:12@gni3,mgs@bxi3f2:0@lo:/testfs"},
}

var refusals = []struct{ in, want string }{
	{"10.0.0.1@tcp:", "no ':/'"},
	{"10.0.0.1@tcp/testfs", "no ':/'"},
	{"10.0.0.1@tcp:/", "name is missing"},
	{":/testfs", "no server"},
	{"10.0.0.1@tcp:/fs-0123456789abcdef0", "an FSx ID, not the mount name"},
	{"10.0.0.1@tcp:/ninechars", "8 characters at most"},
	{"10.0.0.1@tcp:/a,b", "a character that Lustre refuses"},
	{"10.0.0.1@ib0:/testfs", "try o2ib"},
	{"10.0.0.1@eth0:/testfs", "try tcp"},
	{"10.0.0.1@tcp65536:/testfs", "out of range"},
	{"10.0.0.1@:/testfs", "network is empty"},
	{"@tcp:/testfs", "address is missing"},
	{"10.0.0.256@tcp:/testfs", "bad IPv4 address"},
	{"10.0.0.010@tcp:/testfs", "leading zeros"},
	{"10.0.0.1:988@tcp:/testfs", "bad IPv4 address"},
	{"10.0.0.1@kfi:/testfs", "32-bit number"},
	{"10.0.0.1@tcp 10.0.0.2@tcp:/testfs", "more than one '@'"},
	{"10.0.0.1@tcp,:/testfs", "no NID beside it"},
	{"2001:db8::1:/testfs", "IPv6"},
	{"[2001:db8::1]@tcp:/testfs", "IPv6"},
	{"<MGS IP>@tcp:/testfs", "placeholder"},
	{"10.0.0.1@tcp:/testfs/${USER}", "placeholder"},
	{"lustre://mgs/testfs", "URL"},
	{"10.0.0.1@tcp:/testfs/../x", "'..'"},
	{"10.0.0.1@tcp:/testfs/a,device=b", "cannot carry"},
	{"10.0.0.1@tcp:/testfs/a\x00b", "control"},
	{strings.Repeat("m:", MaxNIDs) + "a:/testfs", "more than 32 NIDs"},
}

func TestParseSource(t *testing.T) {
	for _, tt := range spellings {
		if got, err := ParseSource(tt.in); err != nil || got.String() != tt.want {
			t.Errorf("%s: ParseSource(%q) = %v, %v; want %s", tt.name, tt.in, got, err, tt.want)
		}
	}
	for _, tt := range refusals {
		if got, err := ParseSource(tt.in); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("ParseSource(%q) = %v, %v; want an error with %q", tt.in, got, err, tt.want)
		}
	}
	if got, err := ParseServers(strings.Repeat("m:", MaxNIDs-1) + "a"); len(got) != MaxNIDs {
		t.Errorf("at the limit: %d servers, %v; want %d", len(got), err, MaxNIDs)
	}
}

func TestWire(t *testing.T) {
	for text, want := range map[string]uint64{
		"10.0.0.1@tcp1":  0x000200010A000001,
		"192.0.2.1@o2ib": 0x00050000C0000201,
		"0@lo":           0x0009000000000000,
		"12@kfi2":        0x001000020000000C,
	} {
		n, _ := ParseNID(text)
		if got, err := n.Wire(); got != want || FromWire(want).String() != text || n.IsName() {
			t.Errorf("%s: Wire = %#x, %v, and back %s; want %#x", text, got, err, FromWire(want), want)
		}
	}
	for text, isName := range map[string]bool{"mgs1@tcp": true, "mgs1@kfi": true, "fd00::1@tcp": false} {
		n, _ := ParseNID(text)
		if wire, err := n.Wire(); err == nil || n.IsName() != isName {
			t.Errorf("%s: Wire = %#x, %v, IsName = %t; want an error and %t", text, wire, err, n.IsName(), isName)
		}
	}
}

func drawNID(t *rapid.T) NID {
	network := Net{Type: rapid.SampledFrom([]NetType{TCP, O2IB, EFA}).Draw(t, "type"), Number: rapid.Uint16().Draw(t, "number")}
	switch rapid.IntRange(0, 2).Draw(t, "form") {
	case 0:
		return FromWire(uint64(network.Wire())<<32 | uint64(rapid.Uint32().Draw(t, "address")))
	case 1:
		return NID{Host: fmt.Sprintf("fd00::%x", rapid.Uint16Min(1).Draw(t, "address")), Net: network}
	}
	return NID{Host: rapid.StringMatching(`[0-9]?[a-w][a-z0-9]{0,8}(\.[a-z]{1,5}){0,2}`).Draw(t, "name"), Net: network}
}

func TestAnySourceSurvivesPrinting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Source{
			Servers:      rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawNID), 1, 4), 1, 8).Draw(t, "servers"),
			FSName:       rapid.StringMatching(`[\w-]{1,8}`).Draw(t, "name"),
			Subdirectory: rapid.StringMatching(`([a-zé:@]{1,5}(/[a-z][a-z.]{0,4}){0,3})?`).Draw(t, "subdirectory"),
		}
		if got, err := ParseSource(want.String()); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("ParseSource(%q) = %#v, %v; want %#v", want, got, err, want)
		}
		var got Source
		text, _ := json.Marshal(want)
		if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s reads back as %v, %v", text, got, err)
		}
	})
}

func FuzzParseSource(f *testing.F) {
	for _, tt := range spellings {
		f.Add(tt.in)
	}
	for _, tt := range refusals {
		f.Add(tt.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		source, err := ParseSource(in)
		if err != nil {
			return
		}
		text := source.String()
		if again, err := ParseSource(text); err != nil || !reflect.DeepEqual(again, source) {
			t.Errorf("%q prints as %q, which reads as %q, %v", in, text, again, err)
		}
		if _, path, _ := strings.Cut(text, ":/"); strings.ContainsAny(path, ",\"\x00\n") || strings.Contains(path+"/", "/../") {
			t.Errorf("%q gives the unsafe path %q", in, path)
		}
	})
}
