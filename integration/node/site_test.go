//go:build lustre

package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// The tests share two servers and run side by side. Each has clients of its own, and its faults touch only those.
//
//	testfs   on the first server
//	otherfs  on the second
//	splitfs  on the first, with its OST0001 on the second
var (
	firstAddr, secondAddr = lab.Address(0, 2), lab.Address(0, 3)
	absentAddr            = lab.Address(0, 4)

	testfs  = source(firstAddr, "testfs")
	otherfs = source(secondAddr, "otherfs")
	splitfs = source(firstAddr, "splitfs")
)

const firstName = "mgs.lab.test"

func source(server netip.Addr, path string) string { return server.String() + "@tcp:/" + path }

type site struct {
	*lab.Lab
	first, second *lab.Server
	clients       atomic.Int32
}

var (
	shared     site
	startSite  = sync.OnceValue(shared.start)
	maxClients = 80
)

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.Lab != nil {
		shared.Close()
	}
	os.Exit(code)
}

func (s *site) start() (err error) {
	if s.Lab, err = lab.Open(); err != nil {
		return err
	}
	if _, err := s.ServeDNS(map[string]netip.Addr{firstName: firstAddr}); err != nil {
		return err
	}
	if err := lab.Prepare(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*lab.Patience)
	defer cancel()
	var group errgroup.Group
	group.Go(func() (err error) {
		s.first, err = s.startServer(ctx, "first", firstAddr, "testfs", "splitfs")
		return err
	})
	group.Go(func() (err error) {
		s.second, err = s.startServer(ctx, "second", secondAddr, "otherfs")
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if err := s.second.AddOST(ctx, s.first, "splitfs", 1); err != nil {
		return err
	}
	// A client that is cut off keeps its lock on the root, so no test may write there.
	_, err = s.first.Run(ctx, fmt.Sprintf(`modprobe lustre; cd /
for source in %s %s %s; do
	mount -t lustre $source /mnt
	(cd /mnt; mkdir -p projects/a $(seq -f client%%g %d); echo a >projects/a/marker)
	mkdir /mnt/on-mdt; lfs setstripe -E 1M -L mdt -E -1 -c 1 /mnt/on-mdt
	umount /mnt
done`, testfs, otherfs, splitfs, maxClients))
	return err
}

func (s *site) startServer(ctx context.Context, name string, addr netip.Addr, fsNames ...string) (*lab.Server, error) {
	server, err := s.BootServer(ctx, lab.ServerOptions{GuestOptions: lab.GuestOptions{Name: name, MemoryMiB: 4096, NICs: []lab.NIC{{Addr: addr}}}})
	for _, fsName := range fsNames {
		if err == nil {
			err = server.AddFileSystem(ctx, fsName, 1)
		}
	}
	return server, err
}

// evict frees the locks of a client that is gone, which would otherwise hold up the next.
func (s *site) evict(ctx context.Context, client netip.Addr) error {
	script := fmt.Sprintf("lctl set_param mdt.*.evict_client=nid:%[1]s@tcp obdfilter.*.evict_client=nid:%[1]s@tcp", client)
	_, firstErr := s.first.Run(ctx, script)
	_, secondErr := s.second.Run(ctx, script)
	return errors.Join(firstErr, secondErr)
}

func theSite(t testing.TB) *site {
	t.Helper()
	lab.Check(t, startSite())
	return &shared
}

func versions(t testing.TB) []string {
	t.Helper()
	trees, err := lab.LustreTrees()
	lab.Check(t, err)
	var list []string
	for _, tree := range trees {
		list = append(list, tree.Version)
	}
	return list
}

// eachVersion runs a test once for each client version in LUSTRE_DIST, side by side with other tests.
func eachVersion(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}
