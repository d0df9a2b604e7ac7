// Package metrics serves the node's snapshot over HTTP: as Prometheus metrics, as JSON and as probes.
//
// A request reads the latest snapshot and never touches Lustre, so it is answered whatever state the servers are in.
package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

const namespace = "lustre_agent"

// Family describes one metric, for the reference page.
type Family struct {
	Name    string
	Help    string
	Labels  []string
	Counter bool

	desc *prometheus.Desc
}

var families []*Family

// Families lists the metrics that are made from the snapshot, sorted by name.
func Families() []Family {
	all := make([]Family, len(families))
	for i, f := range families {
		all[i] = *f
	}
	slices.SortFunc(all, func(a, b Family) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// define declares a metric. By Prometheus's convention a name that ends in _total is a counter.
func define(name, help string, labels ...string) *Family {
	f := &Family{Name: namespace + "_" + name, Help: help, Labels: labels, Counter: strings.HasSuffix(name, "_total")}
	f.desc = prometheus.NewDesc(f.Name, help, labels, nil)
	families = append(families, f)
	return f
}

// scrape holds the samples of one request. It merges those with equal labels, which Prometheus would refuse.
type scrape map[seriesKey]*sample

type seriesKey struct {
	family *Family
	labels string
}

type sample struct {
	labels []string
	value  float64
}

func (s scrape) sample(f *Family, labels []string) *sample {
	valid := make([]string, len(labels))
	for i, label := range labels {
		// Paths and kernel strings are bytes, but a label must be UTF-8.
		valid[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	key := seriesKey{f, strings.Join(valid, "\xff")}
	if s[key] == nil {
		s[key] = &sample{labels: valid}
	}
	return s[key]
}

func (s scrape) set(f *Family, value float64, labels ...string) { s.sample(f, labels).value = value }

func (s scrape) add(f *Family, value float64, labels ...string) { s.sample(f, labels).value += value }

func (s scrape) flag(f *Family, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.set(f, value, labels...)
}

func (s scrape) send(out chan<- prometheus.Metric) {
	for key, sample := range s {
		kind := prometheus.GaugeValue
		if key.family.Counter {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(key.family.desc, kind, sample.value, sample.labels...)
	}
}
