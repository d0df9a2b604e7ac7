package modules

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
	"github.com/lustre-agent/lustre-agent/kmod"
)

const good, bad = "2.15.6", "2.17.0"

// goodThenBad returns a host on which one set has worked, and whose bundle now has another.
func goodThenBad(t *testing.T) (*host, Wanted) {
	h := newHost(t)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}, Drivers: []string{"ksocklnd"}}
	h.work(wanted, good)
	h.bundle("/b", running, bad)
	h.reboot()
	return h, wanted
}

func (h *host) hangIn(version string) {
	h.starts = func(m *kmod.Module) error {
		if m.Name == "mgc" && m.Version == version {
			return context.DeadlineExceeded
		}
		return nil
	}
}

func TestASetThatNeverFinishesLoadingIsGivenUp(t *testing.T) {
	for name, end := range map[string]func(*host){"a panic": (*host).crash, "a hang, and a reboot by hand": (*host).reboot} {
		t.Run(name, func(t *testing.T) {
			h, wanted := goodThenBad(t)
			h.hangIn(bad)
			for range 2 {
				h.want(h.supply(wanted), snapshot.WaitingForModules, bad, "has not finished")
				end(h)
			}
			for range 3 {
				h.wantRefusal(h.work(wanted, good), "ModulesCrashed", "2 boots", "while it loaded", bad)
				h.reboot()
			}
			h.bundle("/b", running, "2.17.1")
			h.work(wanted, "2.17.1")
		})
	}
}

func TestASetThatCrashesLaterIsGivenUp(t *testing.T) {
	h, wanted := goodThenBad(t)
	for range 2 {
		h.work(wanted, bad)
		h.crash()
	}
	h.wantRefusal(h.work(wanted, good), "ModulesCrashed", "lost power")

	h.clock = h.clock.Add(8 * 24 * time.Hour)
	h.reboot()
	h.work(wanted, bad)
}

func TestPowerCutsThatAreNotInARowBlameNoSet(t *testing.T) {
	h, wanted := goodThenBad(t)
	for _, end := range []func(){
		h.crash, h.reboot, h.crash,
		func() {
			h.clock = h.clock.Add(probation)
			h.supply(wanted)
			h.crash()
		},
		h.crash, h.reboot,
	} {
		h.work(wanted, bad)
		end()
	}
}

func TestARestartedAgentGoesOnWithTheTrial(t *testing.T) {
	h, wanted := goodThenBad(t)
	for range 2 {
		h.work(wanted, bad)
		h.Close()
		h.restart()
		h.supply(wanted)
		h.crash()
	}
	h.work(wanted, good)
}

func TestWithNoOtherSet(t *testing.T) {
	h := newHost(t)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}}
	for range 5 {
		h.work(wanted, good)
		h.crash()
	}
	h.want(h.supply(wanted), snapshot.ModulesCrashed, "5 boots")

	h = newHost(t)
	h.bundle("/b", running, good)
	h.hangIn(good)
	for range 2 {
		h.supply(wanted)
		h.crash()
	}
	h.want(h.supply(wanted), snapshot.ModulesCrashed, "2 boots")
}

func TestASetIsGoodOnlyOnceAMountWasHealthy(t *testing.T) {
	h, wanted := goodThenBad(t)
	h.want(h.supply(wanted), snapshot.Loaded, bad)
	h.clock = h.clock.Add(time.Hour)
	h.supply(wanted)
	h.reboot()
	h.write("b/opt/lib/modules/"+running+"/osc.ko", "")
	h.wantRefusal(h.work(wanted, good), "ModuleDamaged")
}

func TestARunOfNewSetsLeavesTheSeasonedOne(t *testing.T) {
	h := newHost(t)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}}
	h.work(wanted, good)
	h.clock = h.clock.Add(probation)
	h.supply(wanted)
	for _, version := range []string{"2.16.0", "2.16.1", bad} {
		h.reboot()
		h.bundle("/b", running, version)
		h.work(wanted, version)
	}
	if trees, _ := os.ReadDir(h.store.dir); len(trees) != 2 {
		t.Errorf("the store has %v; want two sets", trees)
	}
	h.crash()
	h.work(wanted, bad)
	h.crash()
	h.work(wanted, good)
}

func TestARottenFileIsNeverLoaded(t *testing.T) {
	h := newHost(t)
	h.refuseRottenModules()
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}}
	tree := filepath.Join(h.root, "b", kmod.BundleTrees, running)
	h.check(kmod.WriteManifest(tree))
	h.work(wanted, good)

	// A rotten copy is made anew.
	h.rot(keptPath(h.store.tree(h.kept.Sets[0].Digest), running, "osc"))
	h.reboot()
	h.work(wanted, good)

	h.rot(tree + "/obdclass.ko")
	h.reboot()
	h.wantRefusal(h.work(wanted, good), "ModuleDamaged", "obdclass.ko")

	h.rot(keptPath(h.store.tree(h.kept.Sets[0].Digest), running, "osc"))
	h.reboot()
	h.want(h.supply(wanted), snapshot.ModuleDamaged, "obdclass.ko")
}

func TestAFileThatRotsAfterLoadingIsNotKept(t *testing.T) {
	h := newHost(t)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}}
	tree := filepath.Join(h.root, "b", kmod.BundleTrees, running)
	h.check(kmod.WriteManifest(tree))
	h.supply(wanted)
	h.rot(tree + "/obdclass.ko")
	h.Confirm(t.Context())
	h.clock = h.clock.Add(calmLifetime)
	if got := h.supply(wanted).NextKernels; len(got) != 1 || got[0].Release != running || got[0].Usable {
		t.Errorf("got %+v; want a warning of a reboot into the running kernel", got)
	}
	h.reboot()
	h.want(h.supply(wanted), snapshot.ModuleDamaged, "obdclass.ko")
}

func TestTheKeptSetHasItsOwnParametersAndHeedsTheBlacklist(t *testing.T) {
	h := newHost(t)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, good)}, Parameters: map[string]map[string]string{"lnet": {"credits": "8"}}}
	h.work(wanted, good)
	h.reboot()
	wanted.Parameters = map[string]map[string]string{"lnet": {"credits": "many"}}
	h.wantRefusal(h.work(wanted, good), "ParameterRejected")
	if got := h.state.Current.Find("lnet").Settings["credits"]; got != "8" {
		t.Errorf("lnet was loaded with credits=%q", got)
	}

	h.reboot()
	h.write("etc/modprobe.d/no.conf", "blacklist lnet")
	h.write("b/opt/lib/modules/"+running+"/libcfs.ko", "")
	if r := h.supply(wanted); len(r.Loaded) > 0 {
		t.Errorf("%v were loaded", r.Loaded)
	}
}

func TestModulesThatWereTakenAwayStayAway(t *testing.T) {
	h, _ := goodThenBad(t)
	h.want(h.supply(Wanted{}), snapshot.NoModulesForKernel)
}

func TestASetWithTheWantedDriverComesFirst(t *testing.T) {
	h := newHost(t)
	synth.Write(t, h.root+"/driverless", slices.Delete(synth.Client(running, bad), 2, 3)...)
	wanted := Wanted{Bundles: []string{"/driverless", h.bundle("/b", running, good)}, Drivers: []string{"ksocklnd", "ko2iblnd"}}
	h.wantRefusal(h.work(wanted, good), "NetworkDriverMissing", "ksocklnd")
	h.reboot()
	wanted.Bundles = wanted.Bundles[:1]
	h.wantRefusal(h.work(wanted, good), "NetworkDriverMissing", "ksocklnd")
}

func TestPreferBundles(t *testing.T) {
	h := newHost(t)
	synth.Write(t, h.tree+"/extra", synth.Client(running, good)...)
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, "2.15.7")}}
	h.work(wanted, good)
	wanted.PreferBundles = true
	if r := h.supply(wanted); r.Pending == nil || r.Pending.Failed || r.Pending.Version != "2.15.7" {
		t.Errorf("pending is %+v", r.Pending)
	}
	h.reboot()
	h.work(wanted, "2.15.7")
	h.reboot()
	h.check(os.RemoveAll(h.root + "/b"))
	h.want(h.work(wanted, good), snapshot.Loaded, "the host")
}

func TestTheFirstReleasesGoodSetIsTakenOver(t *testing.T) {
	h := newHost(t)
	var files string
	for i, m := range synth.Client(running, good) {
		h.write(fmt.Sprintf("state/modules/good/%s-%s-1@1.ko", m.Name, m.SourceVersion), string(m.Bytes()))
		files += fmt.Sprintf(`,{"name":%q,"path":"/gone/%[1]s.ko","srcversion":%q,"stamp":"1@1","layer":%d}`, m.Name, m.SourceVersion, min(i/3, 1))
	}
	h.write("state/modules/state.json", fmt.Sprintf(`{"format":1,"good":{"kernel":%q,"origin":"/b","version":%q,"files":[%s]}}`, running, good, files[1:]))
	wanted := Wanted{Bundles: []string{h.bundle("/b", running, bad)}}
	h.write("b/opt/lib/modules/"+running+"/osc.ko", "")
	h.wantRefusal(h.work(wanted, good), "ModuleDamaged")
	if _, err := os.Stat(h.dir + "/good"); err == nil {
		t.Error("the old copies are still there")
	}
}

func TestASetThatCarriesNoMountIsGivenUp(t *testing.T) {
	h := newHost(t)
	old := Wanted{Bundles: []string{h.bundle("/old", running, good)}}
	wanted := Wanted{Bundles: []string{h.bundle("/new", running, bad)}}
	reload := func(wanted Wanted) Result {
		h.check(os.RemoveAll(filepath.Join(h.root, "sys")))
		return h.supplyUntil(wanted, isReady)
	}
	h.work(old, good)
	h.GiveUp(t.Context(), "the server is down")
	if got := reload(old); got.Pending != nil || len(h.state.Failures) > 0 {
		t.Errorf("a set that has worked was given up: %+v", h.state.Failures)
	}

	h.want(reload(wanted), snapshot.Loaded, bad)
	h.GiveUp(t.Context(), "nothing mounts")
	got := reload(wanted)
	h.want(got, snapshot.Loaded, good)
	h.wantRefusal(got, "nothing mounts")
}
