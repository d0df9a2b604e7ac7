package fsx

import (
	"fmt"
	"math"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fsx/types"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	gib = 1 << 30

	scratch1    = types.LustreDeploymentTypeScratch1
	persistent2 = types.LustreDeploymentTypePersistent2
)

// shape is what decides the sizes that a file system can have.
type shape struct {
	deployment types.LustreDeploymentType
	storage    types.StorageType
	throughput int32
	efa        bool
}

func shapeOf(fs *types.FileSystem) shape {
	s := shape{storage: fs.StorageType}
	if lustre := fs.LustreConfiguration; lustre != nil {
		s.deployment = lustre.DeploymentType
		s.throughput = aws.ToInt32(lustre.PerUnitStorageThroughput)
		s.efa = aws.ToBool(lustre.EfaEnabled)
	}
	return s
}

// roundUp returns the smallest capacity, in GiB, that holds size.
func (s shape) roundUp(size resource.Quantity) (int32, error) {
	const largestStep = 38400
	if size.CmpInt64((math.MaxInt32-largestStep)*gib) > 0 {
		return 0, fmt.Errorf("the claim asks for %s, more than FSx can be asked for", &size)
	}
	wanted := max(1, (size.Value()+gib-1)/gib)
	var step int64
	switch {
	case s.efa && s.throughput > 0:
		step = largestStep * 125 / int64(s.throughput)
	case s.storage == types.StorageTypeHdd && s.throughput == 12:
		step = 6000
	case s.storage == types.StorageTypeHdd:
		step = 1800
	case wanted <= 2400:
		step = 1200
	case s.deployment == scratch1:
		step = 3600
	default:
		step = 2400
	}
	return int32((wanted + step - 1) / step * step), nil
}

func quantityOf(capacityGiB int32) resource.Quantity {
	return *resource.NewQuantity(int64(capacityGiB)*gib, resource.BinarySI)
}
