// Command podvolumes runs in a lab guest. It gives many pods a volume in two ways by turns: from the agent's plugin,
// called as the kubelet calls it, and with one mount.lustre each. It prints the nanoseconds of both, a pod to a line.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
)

func main() {
	kubeletDir := flag.String("kubelet-dir", "/var/lib/kubelet", "the agent's --kubelet-dir")
	resource := flag.String("resource", "", "the LustreFileSystem to bind from")
	source := flag.String("source", "", "what mount.lustre mounts")
	subdirectory := flag.String("subdirectory", "", "the part of each that a pod gets")
	pods := flag.Int("pods", 100, "how many pods; every other one only reads")
	flag.Parse()
	for i := range *pods {
		dir := filepath.Join(*kubeletDir, "pods", fmt.Sprint(i))
		if err := os.MkdirAll(dir+"/stock", 0o750); err != nil {
			log.Fatal(err)
		}
		v := volume.Volume{FileSystem: *resource, Namespace: "bench", Grant: volume.GrantVolume, Subdirectory: *subdirectory, ReadOnly: i%2 == 1}
		start := time.Now()
		if err := publish(*kubeletDir, v, dir+"/mount"); err != nil {
			log.Fatal(err)
		}
		published := time.Now()
		mode := map[bool]string{true: "ro", false: "rw"}[v.ReadOnly]
		if out, err := exec.Command("mount.lustre", *source+"/"+*subdirectory, dir+"/stock", "-o", mode).CombinedOutput(); err != nil {
			log.Fatalf("mount.lustre: %v: %s", err, out)
		}
		fmt.Println(published.Sub(start).Nanoseconds(), time.Since(published).Nanoseconds())
	}
}

func publish(kubeletDir string, v volume.Volume, target string) error {
	socket := filepath.Join(kubeletDir, "plugins_registry", volume.Driver+".sock")
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	attributes := v.Attributes()
	attributes["csi.storage.k8s.io/ephemeral"], attributes["csi.storage.k8s.io/pod.namespace"] = "false", v.Namespace
	_, err = spec.NewNodeClient(conn).NodePublishVolume(context.Background(), &spec.NodePublishVolumeRequest{
		VolumeId: "bench", TargetPath: target, VolumeContext: attributes,
		VolumeCapability: &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}}},
	})
	return err
}
