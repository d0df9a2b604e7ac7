// Command podvolumes runs in a lab guest that has no kubelet, and makes the calls that one or the controller would cause.
//
//	podvolumes publish POD | unpublish POD   call the agent's plugin for the resource "fs"
//	podvolumes make JSON | remove JSON       work on a claim's directory
//	podvolumes time-calls COUNT              time a call that does nothing
//	podvolumes time PODS                     time the plugin or, with -source, mount.lustre: nanoseconds, a pod to a line
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
	"github.com/lustre-agent/lustre-agent/agent/csi/claimdir"
	"github.com/lustre-agent/lustre-agent/agent/csi/volume"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
)

const podsDir = "/var/lib/kubelet/pods/"

func main() {
	isolate.ServeIfChild()
	v := volume.Volume{FileSystem: "fs", Namespace: "lab", Grant: volume.GrantVolume}
	flag.StringVar(&v.Subdirectory, "subdirectory", "", "the part that a pod gets")
	flag.BoolVar(&v.ReadOnly, "read-only", false, "publish a read-only volume")
	source := flag.String("source", "", "what mount.lustre mounts for each pod")
	flag.Parse()
	var err error
	switch action, argument := flag.Arg(0), flag.Arg(1); action {
	case "publish":
		err = publish(v, argument)
	case "unpublish":
		err = call(func(node spec.NodeClient) error {
			_, err := node.NodeUnpublishVolume(context.Background(), &spec.NodeUnpublishVolumeRequest{VolumeId: "lab", TargetPath: podsDir + argument + "/mount"})
			return err
		})
	case "make":
		err = work(claimdir.Make, argument)
	case "remove":
		err = work(claimdir.Remove, argument)
	case "time-calls":
		err = timeEach(argument, func(int) error {
			return call(func(node spec.NodeClient) error {
				_, err := node.NodeGetInfo(context.Background(), &spec.NodeGetInfoRequest{})
				return err
			})
		})
	case "time":
		err = timePods(v, *source, argument)
	default:
		err = fmt.Errorf("unknown action %q", action)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// call connects anew, as the kubelet does.
func call(use func(spec.NodeClient) error) error {
	conn, err := grpc.NewClient("unix:///var/lib/kubelet/plugins_registry/"+volume.Driver+".sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(spec.NewNodeClient(conn))
}

func publish(v volume.Volume, pod string) error {
	if err := os.MkdirAll(podsDir+pod, 0o750); err != nil {
		return err
	}
	attributes := v.Attributes()
	for key, value := range map[string]string{"ephemeral": "false", "pod.namespace": v.Namespace, "pod.name": pod} {
		attributes["csi.storage.k8s.io/"+key] = value
	}
	return call(func(node spec.NodeClient) error {
		_, err := node.NodePublishVolume(context.Background(), &spec.NodePublishVolumeRequest{
			VolumeId: "lab", TargetPath: podsDir + pod + "/mount", VolumeContext: attributes,
			VolumeCapability: &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}}},
		})
		return err
	})
}

func work[Response any](action isolate.Call[claimdir.Request, Response], directory string) error {
	request := claimdir.Request{Mount: beneath.Mount{Path: "/mnt/fs", Type: "lustre"}, Slice: time.Minute}
	if err := json.Unmarshal([]byte(directory), &request.Directory); err != nil {
		return err
	}
	pool := isolate.NewPool(isolate.Options{})
	defer pool.Close()
	response, err := action.Do(context.Background(), pool, "", request)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(response)
}

func timeEach(count string, work func(i int) error) error {
	times, err := strconv.Atoi(count)
	for i := 0; i < times && err == nil; i++ {
		start := time.Now()
		err = work(i)
		fmt.Println(time.Since(start).Nanoseconds())
	}
	return err
}

// timePods gives every other pod a read-only volume.
func timePods(v volume.Volume, source, count string) error {
	return timeEach(count, func(i int) error {
		if v.ReadOnly = i%2 == 1; source == "" {
			return publish(v, strconv.Itoa(i))
		}
		return mountLustre(v, source, podsDir+strconv.Itoa(i)+"/stock")
	})
}

func mountLustre(v volume.Volume, source, target string) error {
	if err := os.MkdirAll(target, 0o750); err != nil {
		return err
	}
	mode := map[bool]string{true: "ro", false: "rw"}[v.ReadOnly]
	if out, err := exec.Command("mount.lustre", source+"/"+v.Subdirectory, target, "-o", mode).CombinedOutput(); err != nil {
		return fmt.Errorf("mount.lustre: %w: %s", err, out)
	}
	return nil
}
