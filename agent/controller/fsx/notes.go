package fsx

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// reason is the reason of an event, or of the condition FSxAvailable.
type reason string

const (
	reasonCreating          reason = "Creating"
	reasonLinking           reason = "LinkingS3"
	reasonProvisioned       reason = "ProvisioningSucceeded"
	reasonResizing          reason = "Resizing"
	reasonResized           reason = "VolumeResizeSuccessful"
	reasonWaitingForUnmount reason = "WaitingForUnmount"
	reasonDeleting          reason = "Deleting"
	reasonAvailable         reason = "Available"
	reasonUpdating          reason = "Updating"

	reasonDisabled          reason = "FSxDisabled"
	reasonNoRegion          reason = "NoRegion"
	reasonInvalidParameters reason = "InvalidParameters"
	reasonIgnoredParameters reason = "IgnoredParameters"
	reasonFailed            reason = "Failed"
	reasonMisconfigured     reason = "Misconfigured"
	reasonImportIncomplete  reason = "ImportIncomplete"
	reasonNotFound          reason = "NotFound"
	reasonNotLustre         reason = "NotLustre"
	reasonNotOwned          reason = "NotOwned"
	reasonStillInUse        reason = "StillInUse"
	reasonResizeFailed      reason = "VolumeResizeFailed"
	reasonOrphaned          reason = "OrphanedFileSystem"

	reasonAccessDenied   reason = "AccessDenied"
	reasonNoCredentials  reason = "NoCredentials"
	reasonQuotaExceeded  reason = "QuotaExceeded"
	reasonThrottled      reason = "Throttled"
	reasonAWSRefused     reason = "AWSRefused"
	reasonAWSUnavailable reason = "AWSUnavailable"
)

const (
	disabledMessage = "FSx support is off; start the controller with --fsx (in the chart, fsx.enabled)"
	noRegionMessage = "the AWS region is not known; set --fsx-region (in the chart, fsx.region) or $AWS_REGION, " +
		"or restart the controller if it is older than its Pod Identity or IRSA role"
	maxMessage = 900
)

// note says how far a step got. The zero note means that nothing is left to do or to say.
type note struct {
	reason  reason
	message string
	warning bool
	// final notes call for no further look.
	final bool
}

func progress(r reason, format string, args ...any) note {
	return note{reason: r, message: shorten(fmt.Sprintf(format, args...))}
}

func warning(r reason, format string, args ...any) note {
	n := progress(r, format, args...)
	n.warning = true
	return n
}

func (n note) asFinal() note {
	n.final = true
	return n
}

func shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "..."
}

// post records a note as an event. The event's name comes from what it says, so that saying
// it again, even after a restart, only renews it. client-go's recorders would count each poll
// against the object's allowance, and then drop the event that tells the outcome.
func post(ctx context.Context, c client.Client, about corev1.ObjectReference, n note) {
	digest := fnv.New64a()
	fmt.Fprint(digest, about.UID, about.Name, n.reason, n.message)
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("fsx.%x", digest.Sum64()), Namespace: about.Namespace},
		InvolvedObject: about,
		Type:           corev1.EventTypeNormal,
		Reason:         string(n.reason),
		Message:        n.message,
		Source:         corev1.EventSource{Component: "lustre-agent-controller"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	if n.warning {
		event.Type = corev1.EventTypeWarning
	}
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	err := c.Create(ctx, event)
	if apierrors.IsAlreadyExists(err) {
		old := event.DeepCopy()
		old.LastTimestamp = metav1.Time{}
		err = c.Patch(ctx, event, client.MergeFrom(old))
	} else {
		log.FromContext(ctx).Info(n.message, "reason", n.reason, "kind", about.Kind, "object", about.Name)
	}
	if err != nil {
		log.FromContext(ctx).V(1).Info("event not recorded", "error", err)
	}
}
