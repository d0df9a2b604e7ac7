//go:build lustre

package workloads

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// BenchmarkPodVolumes gives 100 pods of one node a subdirectory, by the plugin and by a mount.lustre each.
// The two use different file systems of one server, so that it counts their clients apart.
func BenchmarkPodVolumes(b *testing.B) {
	l := lab.New(b)
	server := l.Server(b, lab.ServerOptions{}, "bound", "stock")
	for _, name := range []string{"bound", "stock"} {
		server.Sh(b, "mount -t lustre %s /mnt; mkdir /mnt/part; umount /mnt", server.Source(name))
	}
	clients := func(name string) float64 {
		count, err := strconv.ParseFloat(server.Sh(b, "lctl get_param -n mdt.%s-MDT0000.num_exports", name), 64)
		lab.Check(b, err)
		return count
	}
	boundBefore, stockBefore := clients("bound"), clients("stock")

	node := bootPlainNode(b, l, server.Source("bound"))
	lab.Check(b, node.InstallLustreTools(lab.Context(b)))

	var plugin, stock, ratios []float64
	for line := range strings.Lines(node.Sh(b, "podvolumes -source %s -subdirectory part race 100", server.Source("stock"))) {
		var ours, theirs float64
		_, err := fmt.Sscan(line, &ours, &theirs)
		lab.Check(b, err)
		plugin, stock, ratios = append(plugin, ours/1e6), append(stock, theirs/1e6), append(ratios, ours/theirs)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(plugin, 50), "plugin-ms")
	b.ReportMetric(percentile(stock, 50), "mount.lustre-ms")
	for _, p := range []int{10, 50, 90} {
		b.ReportMetric(percentile(ratios, p), fmt.Sprintf("ratio-p%d", p))
	}
	b.ReportMetric(clients("bound")-boundBefore, "plugin-clients")
	b.ReportMetric(clients("stock")-stockBefore, "mount.lustre-clients")
}

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}
