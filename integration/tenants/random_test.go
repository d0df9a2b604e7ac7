//go:build kernel

package tenants

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the moves and the controllers' lives; how they interleave is left to chance")
	steps = flag.Int("steps", 200, "the least number of moves")
)

func TestMain(m *testing.M) {
	isolate.ServeIfChild()
	ownmounts.Enter()
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A milestone is something that must happen in a game, or else the rules were never put to the test.
type milestone string

const (
	directoryBound    milestone = "a directory was bound"
	directoryDeleted  milestone = "a directory was deleted"
	fileSystemBound   milestone = "an FSx file system was bound"
	fileSystemDeleted milestone = "an FSx file system was deleted"
	liveVolumeCopied  milestone = "the drill had a Released copy of a volume in use"
	podServed         milestone = "a pod had a volume"
	podRefused        milestone = "a pod was refused"
)

var milestones = []milestone{directoryBound, directoryDeleted, fileSystemBound, fileSystemDeleted, liveVolumeCopied, podServed, podRefused}

type game struct {
	*testing.T
	random            *rand.Rand
	production, drill *site
	// source is the file system that the name scratch stands for.
	source  string
	backups []string
	// policies has the places that a claim was bound to, and retained those that were seen with a volume set to Retain.
	policies map[place]corev1.PersistentVolumeReclaimPolicy
	retained map[place]bool
	// drillClaims are all that the drill has had. One that was restored while it was pending gets a place of its own there.
	drillClaims map[types.UID]bool
	seen        map[milestone]int
}

func pick[T any](g *game, choices ...T) T { return choices[g.random.IntN(len(choices))] }

// record logs a move and its outcome, which go test shows if the game fails.
func (g *game) record(outcome error, format string, args ...any) {
	g.Helper()
	move := fmt.Sprintf(format, args...)
	if outcome != nil {
		move += fmt.Sprintf(": %.160s", strings.Join(strings.Fields(outcome.Error()), " "))
	}
	g.Log(move)
}

// moves lists each move as often as it is likely.
func (g *game) moves() []func() {
	var all []func()
	add := func(weight int, move func()) {
		for range weight {
			all = append(all, move)
		}
	}
	add(18, func() { g.anyTenant().createClaim() })
	add(1, func() { g.anyTenant().claimAnothersVolume() })
	add(14, func() { g.anyTenant().deleteClaim() })
	add(3, func() { g.anyTenant().editClaim() })
	add(12, func() { g.anyTenant().createPod() })
	add(7, func() { g.anyTenant().deletePods() })
	add(4, g.backUp)
	add(4, g.restore)
	add(1, g.endDrill)
	add(1, g.prune)
	add(5, g.sync)
	add(1, g.reuseName)
	add(1, g.deleteVolumes)
	return all
}

// TestRandomTenantsAndRestores takes -seed and -steps.
func TestRandomTenantsAndRestores(t *testing.T) {
	must(t, v1.AddToScheme(scheme.Scheme))
	storage := newStorage(t)
	g := &game{
		T:           t,
		random:      rand.New(rand.NewPCG(*seed, 0)),
		production:  startSite(t, "production", storage, *seed),
		drill:       startSite(t, "the drill", storage, *seed),
		source:      sources[0],
		policies:    map[place]corev1.PersistentVolumeReclaimPolicy{},
		retained:    map[place]bool{},
		drillClaims: map[types.UID]bool{},
		seen:        map[milestone]int{},
	}
	g.sync()
	g.backUp()
	moves := g.moves()
	// On a slow machine fewer claims are bound in time, so the game goes on until it has tested each rule.
	for step := 0; step < *steps || len(g.seen) < len(milestones); step++ {
		if step == *steps+1000 {
			t.Fatalf("of %q, the game reached only %v", milestones, g.seen)
		}
		pick(g, moves...)()
		// Often the next move comes while the controller is still at work on this one.
		time.Sleep(pick(g, 0, 0, 50*time.Millisecond, 500*time.Millisecond))
		cluster.Eventually(t, func() error {
			g.checkNothingOwnedIsGone()
			g.checkIdentities()
			return g.findUnreported()
		})
		g.countCopies()
	}
	t.Logf("seed %d: %d and %d controllers were killed; %v", *seed, g.production.kills.Load(), g.drill.kills.Load(), g.seen)
}

func (g *game) countCopies() {
	drill := g.drill.read(g.T)
	for p := range g.policies {
		if pv := drill.volume("pvc-" + string(p.claim)); pv != nil && pv.Status.Phase == corev1.VolumeReleased {
			g.seen[liveVolumeCopied]++
		}
	}
}
