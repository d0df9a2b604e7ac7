// Package cri asks the node's container runtime what it does to a pod's volumes.
package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const crioSocket = "/run/crio/crio.sock"

// containerdSockets are in the order of preference: k3s and RKE2 bring a containerd of their own, and another may serve Docker.
var containerdSockets = []string{"/run/k3s/containerd/containerd.sock", "/run/containerd/containerd.sock"}

// Runtime is the container runtime of a host.
type Runtime struct {
	// HostRoot is where this process sees the host's root.
	HostRoot string
}

// Relabels reports whether the runtime gives a pod's SELinux label to every file of a volume when the kubelet asks it to.
// The kubelet asks that for each CSI volume whose mount takes labels, in permissive mode too.
func (r Runtime) Relabels(ctx context.Context) (bool, error) {
	// CRI-O does so by default, and its status does not tell when that is turned off.
	if r.has(crioSocket) {
		return true, nil
	}
	for _, socket := range containerdSockets {
		if !r.has(socket) {
			continue
		}
		relabels, err := askContainerd(ctx, filepath.Join(r.HostRoot, socket))
		if err != nil {
			return false, fmt.Errorf("ask containerd at %s: %w", socket, err)
		}
		return relabels, nil
	}
	return false, errors.New("neither containerd nor CRI-O has a socket in its usual place")
}

func (r Runtime) has(socket string) bool {
	_, err := os.Stat(filepath.Join(r.HostRoot, socket))
	return err == nil
}

func askContainerd(ctx context.Context, socket string) (bool, error) {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	answer, err := runtimeapi.NewRuntimeServiceClient(conn).Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return false, errors.New(status.Convert(err).Message())
	}
	var config struct {
		EnableSELinux *bool `json:"enableSelinux"`
	}
	if err := json.Unmarshal([]byte(answer.GetInfo()["config"]), &config); err != nil || config.EnableSELinux == nil {
		return false, errors.New("its status does not give enable_selinux")
	}
	return *config.EnableSELinux, nil
}
