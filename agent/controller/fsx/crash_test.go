package fsx

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// The changes are: order, its stamp, file system, its ID, association, the start of the wait for its import,
	// resource, tag, volume, its stamp, and the resource's status somewhere after the resource.
	for writes := int64(1); writes <= 11; writes++ {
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
			w.wantCreated(min(1, max(0, int(writes-2))))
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

func TestKilledDuringAnExport(t *testing.T) {
	// The changes are: the resource, automatic export, the task, its record, the file system, the volume, its finalizer.
	for writes := int64(1); writes <= 6; writes++ {
		t.Run(fmt.Sprint("after change ", writes), func(t *testing.T) {
			w := newWorld(t)
			w.addClass(linkedClass + exporting)
			first := w.start(0, func(o *Options) { o.PollInterval /= 4 })
			claim := w.addClaim()
			pv := w.awaitBound(claim)
			w.awaitCondition(resourceOf(pv), metav1.ConditionTrue, reasonAvailable, "")
			first.stop()
			w.write(pv)
			w.remove(claim)

			w.between = w.wantNoLoss
			doomed := w.start(writes)
			w.eventually("the controller has died", doomed.dead.Load)
			doomed.stop()
			w.start(0)
			w.awaitNothingLeft()
		})
	}
}
