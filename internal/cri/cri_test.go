package cri

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// server gives its configuration as containerd does: only in a verbose status.
type server struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	config string
}

func (s server) Status(_ context.Context, request *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	if !request.GetVerbose() {
		return &runtimeapi.StatusResponse{}, nil
	}
	return &runtimeapi.StatusResponse{Info: map[string]string{"config": s.config}}, nil
}

func serve(t *testing.T, socket, config string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(socket), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	s := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(s, server{config: config})
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
}

func TestRelabels(t *testing.T) {
	const on, off = `{"enableSelinux":true}`, `{"enableSelinux":false}`
	k3s, containerd := containerdSockets[0], containerdSockets[1]
	for _, tt := range []struct {
		name     string
		configs  map[string]string
		relabels bool
		err      string
	}{
		{name: "containerd as on EKS", configs: map[string]string{containerd: off}},
		{name: "containerd with SELinux", configs: map[string]string{containerd: on}, relabels: true},
		{name: "k3s beside Docker", configs: map[string]string{k3s: on, containerd: off}, relabels: true},
		{name: "CRI-O beside Docker", configs: map[string]string{crioSocket: "{}", containerd: off}, relabels: true},
		{name: "silence is not a no", configs: map[string]string{containerd: "{}"}, err: "does not give enable_selinux"},
		{name: "no runtime", err: "neither containerd nor CRI-O"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			// Not t.TempDir: a socket's path must be short.
			root, err := os.MkdirTemp("", "cri")
			if err != nil {
				t.Fatal(err)
			}
			defer os.RemoveAll(root)
			for socket, config := range tt.configs {
				serve(t, root+socket, config)
			}
			relabels, err := Runtime{HostRoot: root}.Relabels(t.Context())
			if relabels != tt.relabels || (err != nil) != (tt.err != "") || err != nil && !strings.Contains(err.Error(), tt.err) {
				t.Errorf("Relabels() = %t, %v; want %t, %q", relabels, err, tt.relabels, tt.err)
			}
		})
	}
}
