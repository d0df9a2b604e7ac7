package directories

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/csi/errand"
)

const (
	// retryKey is the annotation that holds a volume's [retry].
	retryKey = v1.Group + "/directory-retry"
	// maxPause is the longest between two attempts that fail.
	maxPause = 5 * time.Minute
	// maxSkew is how far the clock of an earlier leader may be ahead of ours.
	maxSkew = time.Minute
	// maxFailureText bounds what a node can have stored on a volume.
	maxFailureText = 800
)

// retry is what is left of an attempt that failed. It is kept on the volume, so that the node's slot is free for others.
type retry struct {
	// Work is the ID of the first attempt's errand. Other work starts afresh.
	Work string `json:"work"`
	// Attempt numbers the next attempt, from zero.
	Attempt   int       `json:"attempt"`
	NotBefore time.Time `json:"notBefore"`
	Failure   string    `json:"failure"`
}

func readRetry(pv *corev1.PersistentVolume, work errand.Work) retry {
	first := retry{Work: errand.Errand{Work: work}.ID()}
	var stored retry
	if json.Unmarshal([]byte(pv.Annotations[retryKey]), &stored) != nil || stored.Work != first.Work {
		return first
	}
	return stored
}

func (t retry) isPausing(now time.Time) bool {
	left := t.NotBefore.Sub(now)
	return left > 0 && left <= maxPause+maxSkew
}

// pauseAfter returns how long to wait once a node has refused an attempt.
func pauseAfter(attempt int) time.Duration {
	return retryAfter * time.Duration(min(attempt+1, int(maxPause/retryAfter)))
}
