package csi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	securejoin "github.com/cyphar/filepath-securejoin"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

// The kubelet watches registryDir, and takes a plugin that names no other endpoint to serve CSI on the same socket.
const (
	registryDir = "plugins_registry"
	socketName  = volume.Driver + ".sock"
)

func (p *Plugin) onHost(path string) (string, error) {
	return securejoin.SecureJoin(p.options.HostRoot, path)
}

// serve returns nil when ctx ends or the socket has gone.
func (p *Plugin) serve(ctx context.Context) error {
	dir, err := p.onHost(filepath.Join(p.options.KubeletDir, registryDir))
	if err != nil {
		return err
	}
	path := filepath.Join(dir, socketName)
	listener, socket, err := listen(path)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s has no %s; set --kubelet-dir to the kubelet's --root-dir", p.options.KubeletDir, registryDir)
	}
	if err != nil {
		return err
	}
	// The kubelet connects anew for each call, so buffers would only be made and dropped.
	server := grpc.NewServer(grpc.ReadBufferSize(0), grpc.WriteBufferSize(0))
	spec.RegisterIdentityServer(server, identityService{Plugin: p})
	spec.RegisterNodeServer(server, nodeService{Plugin: p})
	registration.RegisterRegistrationServer(server, registrationService{Plugin: p})
	defer server.Stop()
	defer func() {
		// A newer agent may have taken the name already.
		if now, err := os.Lstat(path); err == nil && os.SameFile(socket, now) {
			_ = os.Remove(path)
		}
	}()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	upkeep := time.NewTicker(upkeepInterval)
	defer upkeep.Stop()
	for {
		p.sweep(ctx)
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return fmt.Errorf("serve %s: %w", path, err)
		case <-upkeep.C:
		}
		if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
			return nil
		}
	}
}

func listen(path string) (net.Listener, os.FileInfo, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, nil, err
	}
	listener.SetUnlinkOnClose(false)
	socket, err := os.Lstat(path)
	if err = errors.Join(err, os.Chmod(path, 0o600)); err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return listener, socket, nil
}
