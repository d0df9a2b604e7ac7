package fleet

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
)

// cost is what the API server's own metrics say that a phase took.
type cost struct {
	nodeWrites, lists, events, rejected float64
	// statusBytes reached the agents' watches of file systems, and are counted there.
	statusBytes float64
	// openWatches of Nodes and of our kinds are counted when the phase ends.
	openWatches float64
}

func costOf(b *testing.B, phase func()) cost {
	before, bytesBefore := scrape(b), watchedBytes.Load()
	phase()
	after := scrape(b)
	grown := func(name string, labels match) float64 { return sum(after[name], labels) - sum(before[name], labels) }
	const requests = "apiserver_request_total"
	watched := []string{"nodes", v1.FileSystemResource, v1.ClientConfigResource}
	return cost{
		nodeWrites:  grown(requests, match{"resource": {"nodes"}, "verb": {"PATCH", "PUT"}}),
		lists:       grown(requests, match{"resource": watched, "verb": {"LIST"}}),
		events:      grown(requests, match{"resource": {"events"}, "verb": {"POST", "PATCH"}}),
		rejected:    grown(requests, match{"code": {"429"}}),
		statusBytes: float64(watchedBytes.Load() - bytesBefore),
		openWatches: sum(after["apiserver_longrunning_requests"], match{"resource": watched, "verb": {"WATCH"}}),
	}
}

func scrape(b *testing.B) map[string]*dto.MetricFamily {
	text, err := control.Get("/metrics")
	check(b, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	check(b, err)
	return families
}

// match gives, for each label that matters, the values that count.
type match map[string][]string

func sum(family *dto.MetricFamily, labels match) (total float64) {
	for _, metric := range family.GetMetric() {
		matched := 0
		for _, label := range metric.GetLabel() {
			if slices.Contains(labels[label.GetName()], label.GetValue()) {
				matched++
			}
		}
		if matched == len(labels) {
			total += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return total
}

func trackPeakRate(b *testing.B, agents []*scriptedAgent, peak *int64) (stop func()) {
	total := func() (writes int64) {
		for _, agent := range agents {
			writes += agent.writes.Load()
		}
		return writes
	}
	last := total()
	return background(b, func(ctx context.Context) {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				now := total()
				*peak, last = max(*peak, now-last), now
			}
		}
	})
}
