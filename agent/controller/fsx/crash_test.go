package fsx

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lustre-agent/lustre-agent/integration/fsxserver"
)

// Each controller makes one change, never hears the reply, and is replaced.
// One of the two guards against a second file system is off in each run.
func TestKilledAfterEveryChange(t *testing.T) {
	for name, faults := range map[string]fsxserver.Faults{"listings lag": {Unlisted: true}, "tokens expire": {ForgetTokens: true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.misbehave(faults)
			w.addClass(linkedClass)
			current, deaths := w.start(1), 0
			w.between = func() {
				if current.dead.Load() {
					current.stop()
					// A repeated request changes nothing, so it must not be all that a controller lives to do.
					current = w.start(w.writesToGetOn())
					deaths++
				}
			}
			claim := w.addClaim()
			w.awaitBound(claim)
			w.resize(claim, "2400Gi")
			w.awaitCapacity(claim, "2400Gi")
			w.remove(claim)
			w.awaitNothingLeft()

			w.wantCreated(1)
			w.wantCalls("UpdateFileSystem", 1)
			if links := len(w.api.Associations()); links != 1 || deaths < 12 {
				t.Errorf("%d associations after %d deaths; want 1, after a death at each of at least 12 steps", links, deaths)
			}
		})
	}
}

// writesToGetOn is 2 where the next write may only repeat the last: asking again for a file system whose ID was not stored.
func (w *world) writesToGetOn() int64 {
	if w.api.Calls("CreateFileSystem") == 2 && len(w.api.Associations()) == 0 {
		return 2
	}
	return 1
}

func TestTheClaimGoesWhileTheControllerIsDead(t *testing.T) {
	// The changes are: order, file system, its ID, association, the start of the wait for its import,
	// resource, then volume and status in either order.
	for writes := int64(1); writes <= 8; writes++ {
		t.Run(fmt.Sprint("after change ", writes), func(t *testing.T) {
			w := newWorld(t)
			w.addClass(linkedClass)
			doomed := w.start(writes)
			claim := w.addClaim()
			w.eventually("the controller has died", doomed.dead.Load)
			doomed.stop()
			w.remove(claim)
			w.eventually("the claim is gone", func() bool { return !w.refresh(claim) })
			w.start(0, func(o *Options) { o.PollInterval /= 4 })
			w.awaitNothingLeft()
			w.wantCreated(min(1, int(writes-1)))
		})
	}
}

func TestLostReplies(t *testing.T) {
	w := newWorld(t)
	// More than the SDK's own three tries.
	w.misbehave(fsxserver.Faults{Unlisted: true, LostReplies: map[string]int{
		"CreateFileSystem": 4, "CreateDataRepositoryAssociation": 4, "UpdateFileSystem": 4, "DeleteFileSystem": 4, "DescribeFileSystems": 4,
	}})
	w.addClass(linkedClass)
	w.start(0)
	claim := w.addClaim(func(c *corev1.PersistentVolumeClaim) { c.Spec.AccessModes[0] = corev1.ReadWriteOnce })
	w.awaitBound(claim)
	w.resize(claim, "2400Gi")
	w.awaitCapacity(claim, "2400Gi")
	w.remove(claim)
	w.awaitNothingLeft()
	w.wantCreated(1)
}
