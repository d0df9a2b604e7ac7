package fsxclass

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
)

// The rules themselves are held against FSx's by the tests of agent/controller/fsx.
func TestChoicesAreTheSDKs(t *testing.T) {
	for ours, theirs := range map[string]string{
		fmt.Sprint(deploymentTypes):  fmt.Sprint(types.LustreDeploymentType("").Values()),
		fmt.Sprint(storageTypes):     fmt.Sprint(types.StorageType("").Values()),
		fmt.Sprint(driveCacheTypes):  fmt.Sprint(types.DriveCacheType("").Values()),
		fmt.Sprint(compressionTypes): fmt.Sprint(types.DataCompressionType("").Values()),
		fmt.Sprint(s3Policies):       fmt.Sprint(types.AutoImportPolicyType("").Values()),
		fmt.Sprint(metadataModes):    fmt.Sprint(types.MetadataConfigurationMode("").Values()),
	} {
		if ours != theirs {
			t.Errorf("the choices are %s; the SDK has %s", ours, theirs)
		}
	}
}
