package main

import (
	"slices"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/lustre"
	"github.com/lustre-agent/lustre-agent/agent/mount"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func TestUnmountReachesAllOfAFileSystemAndNothingElse(t *testing.T) {
	const source = "10.0.0.1@tcp:/fs"
	instance := func(id string) lustre.Instance { return lustre.Instance{FSName: "fs", ID: id} }
	record := func(name, path, id string) ledger.Mount {
		key := ledger.Key{Group: ledger.Group{Name: name}}
		return ledger.Mount{Key: key, Mount: state.Mount{Path: path, Device: source, Instance: instance(id)}}
	}
	detached := func(name, path, id string) ledger.Detached {
		return ledger.Detached{Group: ledger.Group{Name: name}, Path: path, Instance: instance(id)}
	}
	var table mount.Table
	for _, path := range []string{"/root", "/extra", "/other"} {
		table = append(table, mount.Entry{Path: path, Type: "lustre", Source: source})
	}
	got := chooseTargets("a",
		[]ledger.Mount{
			record("a", "/root", "1"), record("a", "/extra", "2"), record("b", "/other", "3"),
			record("a", "/stuck", "4"), record("a", "/gone", "9"), record("a", "/source-of-a-bind", "1"),
		},
		[]ledger.Detached{
			detached("a", "/held", "5"), detached("a", "/stuck", "4"),
			detached("a", "/name-reused", "3"), detached("b", "/others", "6"),
		},
		table,
		[]lustre.Instance{instance("1"), instance("2"), instance("3"), instance("4"), instance("5"), instance("6")})
	if want := []string{"/root", "/extra"}; !slices.Equal(pathsOf(got.mounted), want) {
		t.Errorf("mounted: %q; want %q", pathsOf(got.mounted), want)
	}
	if want := []string{"/stuck", "/held"}; !slices.Equal(pathsOf(got.detached), want) {
		t.Errorf("detached: %q; want %q", pathsOf(got.detached), want)
	}
}
