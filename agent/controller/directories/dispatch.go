package directories

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
)

const (
	// maxErrands keeps a Node small, since it has many watchers.
	maxErrands = 32
	// maxPause is the longest between two attempts that fail.
	maxPause = 5 * time.Minute
)

// patience is how long a node may take before the work goes to another. A removal goes on from where it was.
var patience = map[errand.Action]time.Duration{errand.Make: time.Minute, errand.Remove: 15 * time.Minute}

// dispatch sees to it that one node has the work. It returns nil and no error while that is under way.
func (r *reconciler) dispatch(ctx context.Context, work errand.Work) (*claimdir.Made, error) {
	uid := work.Directory.Name
	holders, err := r.holders(ctx, uid)
	if err != nil {
		return nil, err
	}
	next := errand.Errand{Work: work, Issued: time.Now().UTC().Truncate(time.Second)}
	fs, missing := r.fileSystem(ctx, work.FileSystem)
	var failure error
	for i := range holders {
		node := &holders[i]
		posted, outcome := errand.Read(node.Annotations, uid)
		switch {
		case posted == nil:
		case outcome == nil && missing == nil && suitability(node, fs) != unsuited && time.Since(posted.Issued) < patience[posted.Action]:
			// Other work waits too: a removal must not overtake the making of the same directory.
			return nil, nil
		case !posted.Is(work):
		case outcome == nil:
			next.Attempt, failure = posted.Attempt+1, fmt.Errorf("node %s did not answer; trying again", node.Name)
		case outcome.Error == "":
			return &outcome.Made, nil
		default:
			next.Attempt, failure = posted.Attempt+1, fmt.Errorf("on node %s: %s", node.Name, outcome.Error)
			if time.Since(posted.Issued) < min(retryAfter*time.Duration(next.Attempt), maxPause) {
				return nil, failure
			}
		}
	}
	if missing != nil {
		return nil, missing
	}
	chosen, err := r.chooseNode(ctx, fs, uid, next.Attempt)
	if err != nil {
		return nil, err
	}
	if err := r.withdraw(ctx, uid, slices.DeleteFunc(holders, func(node corev1.Node) bool { return node.Name == chosen })); err != nil {
		return nil, err
	}
	return nil, cmp.Or(r.annotate(ctx, chosen, errand.Post(next)), failure)
}

func (r *reconciler) holders(ctx context.Context, uid string) ([]corev1.Node, error) {
	var nodes corev1.NodeList
	err := r.List(ctx, &nodes, client.MatchingFields{errandIndex: uid})
	return nodes.Items, err
}

func (r *reconciler) withdrawAll(ctx context.Context, uid string) error {
	holders, err := r.holders(ctx, uid)
	if err != nil {
		return err
	}
	return r.withdraw(ctx, uid, holders)
}

func (r *reconciler) withdraw(ctx context.Context, uid string, nodes []corev1.Node) error {
	for i := range nodes {
		if err := r.annotate(ctx, nodes[i].Name, errand.Withdraw(uid)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) annotate(ctx context.Context, node string, changes errand.Changes) error {
	patch, err := json.Marshal(map[string]map[string]errand.Changes{"metadata": {"annotations": changes}})
	if err != nil {
		return err
	}
	return r.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, client.RawPatch(types.MergePatchType, patch))
}

// How well a node suits work on a file system, from worst to best.
const (
	unsuited = iota
	canMount
	hasMount
)

func suitability(node *corev1.Node, fs *v1.LustreFileSystem) int {
	_, hasAgent := node.Labels[v1.LabelReady]
	switch {
	case node.DeletionTimestamp != nil || slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	}):
		return unsuited
	case node.Labels[v1.FileSystemLabel(fs.Name)] == v1.FileSystemReady:
		return hasMount
	case fs.Spec.OnDemand && !fs.Spec.Maintenance && hasAgent && fs.Selects(node.Labels):
		return canMount
	}
	return unsuited
}

// chooseNode spreads claims and attempts by hash, so a repeated choice is the same and needs no state.
func (r *reconciler) chooseNode(ctx context.Context, fs *v1.LustreFileSystem, uid string, attempt int) (string, error) {
	var nodes corev1.NodeList
	if err := r.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	var chosen string
	var best []byte
	busy := 0
	for i := range nodes.Items {
		node := &nodes.Items[i]
		suits := suitability(node, fs)
		if suits == unsuited {
			continue
		}
		if claims := errand.Claims(node.Annotations); len(claims) >= maxErrands && !slices.Contains(claims, uid) {
			busy++
			continue
		}
		sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", node.Name, uid, attempt))
		if score := append([]byte{byte(suits)}, sum[:]...); slices.Compare(score, best) > 0 {
			chosen, best = node.Name, score
		}
	}
	switch {
	case chosen != "":
		return chosen, nil
	case busy > 0:
		return "", fmt.Errorf("all %d nodes that have file system %s are busy with other claims; trying again", busy, fs.Name)
	}
	return "", fmt.Errorf("no node has file system %s ready; see `kubectl lustre`", fs.Name)
}
