package csi

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

type registrationService struct {
	registration.UnimplementedRegistrationServer
	*Plugin
}

func (registrationService) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: volume.Driver, SupportedVersions: []string{"1.0.0"}}, nil
}

func (s registrationService) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if status.GetPluginRegistered() {
		s.options.Log.Info("the kubelet has registered the volume plugin")
	} else {
		s.options.Log.Error("the kubelet has not registered the volume plugin, and will try again", "error", status.GetError())
	}
	return &registration.RegistrationStatusResponse{}, nil
}

type identityService struct {
	spec.UnimplementedIdentityServer
	*Plugin
}

func (s identityService) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: volume.Driver, VendorVersion: s.options.Version}, nil
}

func (identityService) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	return &spec.GetPluginCapabilitiesResponse{}, nil
}

// Probe passes during an outage too: pods must still be able to end.
func (identityService) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{}, nil
}

type nodeService struct {
	spec.UnimplementedNodeServer
	*Plugin
}

func (s nodeService) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: s.options.NodeName}, nil
}

func (nodeService) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	response := &spec.NodeGetCapabilitiesResponse{}
	for _, rpc := range []spec.NodeServiceCapability_RPC_Type{
		spec.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		spec.NodeServiceCapability_RPC_VOLUME_CONDITION,
	} {
		response.Capabilities = append(response.Capabilities, &spec.NodeServiceCapability{
			Type: &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}
