//go:build kernel

package compatibility

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin"
)

const moduleRecords = "/var/lib/lustre-agent/modules"

// The modules are stand-ins, in a real kernel.
func TestModulesAreTakenOver(t *testing.T) {
	l := lab.New(t)
	guest := l.Guest(t, lab.GuestOptions{})
	eachHandOver(t, func(t *testing.T, writer, reader version) {
		g := moduleGuest{Guest: guest, lab: l, t: t}
		name := strings.ReplaceAll(t.Name(), "/", "-")
		directory := lab.SharedDir + "/" + name
		g.pack(writer, "--to-dir", filepath.Join(l.Dir(), name))
		image, stopRegistry := g.serveRegistry()
		g.pack(writer, "--to-image", image)

		g.Sh(t, "rm -rf %s", moduleRecords)
		g.Sh(t, "%s %s", g.install(writer, testProgram(t, "pull")), image)
		stopRegistry()
		loaded := g.stage(writer, "ensure", image)
		// The first release makes the copy to go back to in the next run.
		g.stage(writer, "ensure", image)

		if got := g.stage(reader, "ensure", image); !got.Ready || got.Origin != loaded.Origin || got.Pending != nil {
			t.Errorf("got %+v; want the loaded modules known as those of %s", got, loaded.Origin)
		}
		g.stage(reader, "unload", image)

		// The agent goes back to the last good set only from a bundle that is there and does not load.
		const damaged = "/root/damaged"
		g.Sh(t, "rm -rf %[1]s; cp -r %[2]s %[1]s; find %[1]s -name 'libcfs.ko*' -exec truncate -s 100 {} +", damaged, directory)

		// Each of these is the only place left to load from.
		g.Sh(t, "rm -rf /root/records; cp -a %[1]s /root/records; rm -r %[1]s/images", moduleRecords)
		g.wantLoaded("the last good set", reader, damaged)
		g.Sh(t, "rm -r %[1]s; mv /root/records %[1]s; cd %[1]s; rm -rf good state.json kept.json", moduleRecords)
		g.wantLoaded("the cached image", reader, image)
		g.Sh(t, "rm -r %s", moduleRecords)
		g.wantLoaded("the bundle directory", reader, directory)

		g.Sh(t, "rm -r %s", moduleRecords)
		if got := g.stage(reader, "ensure", damaged); got.Ready {
			t.Errorf("got %+v; want nothing loaded from a damaged bundle, with no records", got)
		}
	})
}

type moduleGuest struct {
	*lab.Guest
	lab *lab.Lab
	t   *testing.T
}

func (g moduleGuest) serveRegistry() (image string, stop func()) {
	listener, err := g.lab.Listen("tcp", lab.HostAddr(0).String()+":0")
	lab.Check(g.t, err)
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	go func() { _ = server.Serve(listener) }()
	stop = func() { _ = server.Close() }
	g.t.Cleanup(stop)
	return "http://" + listener.Addr().String() + "/lustre:standin", stop
}

func (g moduleGuest) pack(v version, flag, target string) {
	built, err := standin.Build(g.Kernel, standin.Old)
	lab.Check(g.t, err)
	root, err := lab.KernelDir(g.Kernel)
	lab.Check(g.t, err)
	_, err = output(g.lab.Command(v.agent(g.t), "kmod", "pack", "--root", root, flag, target, built))
	lab.Check(g.t, err)
}

// install builds a program of a version, and returns its path in the guest.
func (g moduleGuest) install(v version, source string) string {
	built := v.build(g.t, source)
	program := "/usr/local/bin/" + filepath.Base(built) + "-" + v.name
	if _, err := g.Run(lab.Context(g.t), "test -x "+program); err != nil {
		lab.Check(g.t, g.Install(lab.Context(g.t), built, program))
	}
	return program
}

// stage runs a version's module stage once, as integration/modules does.
func (g moduleGuest) stage(v version, action, bundle string) (result modules.Result) {
	g.t.Helper()
	program := g.install(v, "./integration/modules/stage")
	wanted := encode(modules.Wanted{Bundles: []string{bundle}, Drivers: []string{"ksocklnd"}})
	lab.Check(g.t, json.Unmarshal([]byte(g.Sh(g.t, "%s %s %s", program, action, lab.Quote(wanted))), &result))
	return result
}

func (g moduleGuest) wantLoaded(from string, v version, bundle string) {
	g.t.Helper()
	if got := g.stage(v, "ensure", bundle); !got.Ready || got.Version != standin.Old || len(got.Loaded) == 0 {
		g.t.Errorf("got %+v; want the modules loaded from %s", got, from)
	}
	g.stage(v, "unload", bundle)
}
