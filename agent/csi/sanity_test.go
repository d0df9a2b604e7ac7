//go:build kernel

package csi

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// volumeSource hands csi-sanity its volumes. The driver has no CSI controller service: Kubernetes objects do that job.
type volumeSource struct {
	spec.UnimplementedControllerServer
}

func (volumeSource) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	rpc := &spec.ControllerServiceCapability_RPC{Type: spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME}
	return &spec.ControllerGetCapabilitiesResponse{Capabilities: []*spec.ControllerServiceCapability{{Type: &spec.ControllerServiceCapability_Rpc{Rpc: rpc}}}}, nil
}

func (volumeSource) CreateVolume(_ context.Context, request *spec.CreateVolumeRequest) (*spec.CreateVolumeResponse, error) {
	return &spec.CreateVolumeResponse{Volume: &spec.Volume{
		VolumeId: request.GetName(), VolumeContext: kubeletRequest(teamVolume, "sanity", "").VolumeContext,
	}}, nil
}

func (volumeSource) DeleteVolume(context.Context, *spec.DeleteVolumeRequest) (*spec.DeleteVolumeResponse, error) {
	return &spec.DeleteVolumeResponse{}, nil
}

// claimController adds the controller service to the plugin's capabilities. Without it csi-sanity skips its two longest node tests.
func claimController(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if capabilities, ok := reply.(*spec.GetPluginCapabilitiesResponse); ok {
		service := &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_CONTROLLER_SERVICE}
		capabilities.Capabilities = append(capabilities.Capabilities, &spec.PluginCapability{Type: &spec.PluginCapability_Service_{Service: service}})
	}
	return err
}

// slowHandshake works around csi-sanity, which waits for ever for a connection that is ready before its first look.
type slowHandshake struct {
	credentials.TransportCredentials
}

func (s slowHandshake) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	time.Sleep(500 * time.Millisecond)
	return s.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func TestCSISanity(t *testing.T) {
	r := newRig(t)
	config := sanity.NewTestConfig()
	config.Address, config.ControllerAddress = r.socket(), filepath.Join(r.kubeletDir, "controller.sock")
	config.TargetPath, config.StagingPath = r.target("sanity"), r.target("staging")
	config.DialOptions = append(config.DialOptions, grpc.WithUnaryInterceptor(claimController), grpc.WithTransportCredentials(slowHandshake{insecure.NewCredentials()}))

	listener, err := net.Listen("unix", config.ControllerAddress)
	r.must(err)
	server := grpc.NewServer()
	spec.RegisterControllerServer(server, volumeSource{})
	spec.RegisterIdentityServer(server, identityService{Plugin: r.plugin})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	defer sanity.GinkgoTest(&config).Finalize()
	gomega.RegisterFailHandler(ginkgo.Fail)
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FocusStrings, suite.FailOnEmpty, reporter.NoColor = []string{"Node Service", "Identity Service"}, true, true
	ginkgo.RunSpecs(t, "csi-sanity", suite, reporter)
	r.wantBinds(0)
}
