//go:build kernel

package modules

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/lustre-agent/lustre-agent/agent/modules"
	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/pack"
)

// TestWorkingModulesAfterAReboot spoils a source in several ways. The registry is down at each reboot.
func TestWorkingModulesAfterAReboot(t *testing.T) {
	t.Parallel()
	n := bootNode(t, lab.GuestOptions{})
	old, next := standIns(t, n.Kernel, standin.Old), standIns(t, n.Kernel, standin.New)
	run := func(name string, test func(*testing.T, imageServer)) {
		t.Run(name, func(t *testing.T) {
			defer n.clear(t)
			test(t, n.serveImages(t))
		})
	}
	reboot := func(t *testing.T, images imageServer) {
		lab.Check(t, images.Close())
		lab.Check(t, n.Reboot(lab.Context(t)))
	}

	run("a module that panics", func(t *testing.T, images imageServer) {
		wanted := modules.Wanted{
			Bundles:    []string{images.tag},
			Drivers:    []string{"ksocklnd"},
			Parameters: parameters{"mgc": {"panic_in": standin.New}},
		}
		images.push(t, old)
		n.wantVersion(t, n.stage(t, "ensure", wanted), standin.Old)
		images.push(t, next)
		n.stage(t, "await-pending", wanted)
		reboot(t, images)
		for boot := range 2 {
			_, _ = n.Run(lab.Context(t), "stage ensure "+lab.Quote(string(must(json.Marshal(wanted))(t)))) // The console tells.
			n.PowerOff()
			if panics := strings.Count(n.Console(), "Kernel panic - not syncing: mgc"); panics != boot+1 {
				t.Fatalf("%d panics in %d boots", panics, boot+1)
			}
			lab.Check(t, n.PowerOn(lab.Context(t)))
		}
		n.wantWayBack(t, wanted, "ModulesCrashed", standin.New)
	})

	run("a file that rots", func(t *testing.T, images imageServer) {
		packed := t.TempDir()
		sh(t, `lustre-agent kmod pack --to-dir "$1" "$2"`, packed, old)
		n.Sh(t, "cp -r %s /var/lib/bundle", n.bundle(t, packed, ""))
		wanted := modules.Wanted{Bundles: []string{"/var/lib/bundle"}}
		n.wantVersion(t, n.stage(t, "ensure", wanted), standin.Old)
		n.Sh(t, `cd /var/lib/bundle/opt/lib/modules/*/extra/lustre; touch -r lustre.ko /tmp/time
			sed -i 's/told to fail/ROTTEN: fail/' lustre.ko; touch -r /tmp/time lustre.ko`)
		reboot(t, images)
		n.wantWayBack(t, wanted, "ModuleDamaged", "lustre.ko")
		n.Sh(t, `grep -o '"path":"[^"]*/lustre.ko"' /var/lib/lustre-agent/modules/state.json | head -1 | grep -q /store/`)
	})

	run("a tag that moves", func(t *testing.T, images imageServer) {
		wanted := modules.Wanted{Bundles: []string{images.tag}}
		images.push(t, old)
		n.wantVersion(t, n.stage(t, "ensure", wanted), standin.Old)
		images.push(t, clientFor(t, "9.0.0"))
		wantText(t, n.stage(t, "await-pending", wanted).Pending.Message, "only for 9.0.0")
		reboot(t, images)
		n.wantWayBack(t, wanted, "only for 9.0.0")
	})

	run("32 pinned images", func(t *testing.T, images imageServer) {
		var wanted modules.Wanted
		for i := range 31 {
			wanted.Bundles = append(wanted.Bundles, images.push(t, clientFor(t, fmt.Sprint("9.0.", i))))
		}
		wanted.Bundles = append(wanted.Bundles, images.push(t, old))
		n.wantVersion(t, n.stage(t, "ensure", wanted), standin.Old)
		reboot(t, images)
		got := n.stage(t, "ensure", wanted)
		n.wantVersion(t, got, standin.Old)
		if got.Pending != nil {
			t.Errorf("pending is %+v", got.Pending)
		}
	})

	run("only a trusted key's modules load", func(t *testing.T, _ imageServer) {
		site, stranger := synth.NewKey(t, "site"), synth.NewKey(t, "stranger")
		signed := func(key synth.Key) string {
			dir := t.TempDir()
			lab.Check(t, os.CopyFS(dir, os.DirFS(old)))
			must(pack.Sign([]string{dir}, must(kmod.NewSigner(key.Private, key.Certificate, "sha256"))(t)))(t)
			return n.bundle(t, dir, "xz lnet.ko")
		}
		wanted := modules.Wanted{Bundles: []string{signed(stranger)}, TrustedCertificates: []string{site.PEM}}
		if got := n.stage(t, "ensure", wanted); got.Reason != "SignatureRejected" || len(got.Loaded) > 0 {
			t.Errorf("got %+v", got)
		}
		if complaint := n.insmod(t, wanted.Bundles[0], nil); complaint != "" {
			t.Errorf("the kernel itself refuses them: %s", complaint)
		}
		n.clear(t)
		wanted.Bundles = append(wanted.Bundles, signed(site))
		if got := n.stage(t, "ensure", wanted); !got.Ready || got.Origin != wanted.Bundles[1] {
			t.Errorf("got %+v", got)
		}
	})

	run("another build of the same sources is an upgrade", func(t *testing.T, _ imageServer) {
		n.stage(t, "ensure", modules.Wanted{Bundles: []string{n.bundle(t, old, "")}})
		dir := t.TempDir()
		lab.Check(t, os.CopyFS(dir, os.DirFS(old)))
		file := filepath.Join(dir, "ksocklnd.ko")
		id := must(hex.DecodeString(must(kmod.Open(file))(t).BuildID))(t)
		synth.WriteFile(t, file, bytes.Replace(must(os.ReadFile(file))(t), id, bytes.Repeat([]byte{1}, len(id)), 1))
		if got := n.stage(t, "ensure", modules.Wanted{Bundles: []string{n.bundle(t, dir, "")}}); got.Pending == nil || got.Pending.Failed {
			t.Errorf("pending is %+v", got.Pending)
		}
	})

	run("a bundle that does not answer", func(t *testing.T, _ imageServer) {
		// A FUSE mount whose server never reads its requests.
		n.Sh(t, `mkdir /dead; systemd-run --quiet --unit=dead sh -c 'exec 3<>/dev/fuse
			mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead /dead && exec sleep infinity'`)
		n.Await(t, "grep ' /dead ' /proc/mounts")
		defer n.Sh(t, "systemctl stop dead")
		got := n.stage(t, "ensure", modules.Wanted{Bundles: []string{"/dead/bundle", n.bundle(t, old, "")}})
		n.wantVersion(t, got, standin.Old)
		if got.Pending == nil {
			t.Fatal("the dead bundle is not reported")
		}
		wantText(t, got.Pending.Message, "/dead/bundle does not answer")
	})
}

// wantWayBack runs the stage, which must load the old modules and say why it did not take the wanted ones.
func (n *node) wantWayBack(t *testing.T, wanted modules.Wanted, says ...string) {
	t.Helper()
	got := n.stage(t, "ensure", wanted)
	n.wantVersion(t, got, standin.Old)
	if got.Pending == nil || !got.Pending.Failed {
		t.Fatalf("pending is %+v; want a failure", got.Pending)
	}
	wantText(t, got.Pending.Message, says...)
}

// clientFor returns a directory of modules for a kernel that no guest has.
func clientFor(t *testing.T, release string) string {
	dir := t.TempDir()
	synth.Write(t, dir, synth.Client(release, standin.Old)...)
	return dir
}

// imageServer is a registry in the lab, with one tag.
type imageServer struct {
	*http.Server
	lab *lab.Lab
	tag string
}

func (n *node) serveImages(t *testing.T) imageServer {
	listener := must(n.lab.Listen("tcp", lab.HostAddr(0).String()+":0"))(t)
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return imageServer{server, n.lab, "http://" + listener.Addr().String() + "/lustre:latest"}
}

// push returns the reference that pack prints, which has the digest.
func (s imageServer) push(t *testing.T, dir string) string {
	out := sh(t, `nsenter --net="$1" lustre-agent kmod pack --to-image "$2" "$3"`, s.lab.Namespace(), s.tag, dir)
	_, reference, _ := strings.Cut(out, "wrote ")
	return reference
}
