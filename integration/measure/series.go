// Package measure gives the benchmarks one way to state a figure: its median, its range and the number of runs.
package measure

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Series is the samples of one figure, in the order in which they were taken.
type Series []float64

// ParseDurations reads what a program that times its own work prints: a number of nanoseconds on each line.
func ParseDurations(text string) (Series, error) {
	var s Series
	for line := range strings.Lines(text) {
		nanoseconds, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("read a time in nanoseconds: %w", err)
		}
		s.Add(time.Duration(nanoseconds))
	}
	return s, nil
}

// Add takes a duration in as milliseconds.
func (s *Series) Add(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

// Time adds how long work takes.
func (s *Series) Time(work func()) {
	start := time.Now()
	work()
	s.Add(time.Since(start))
}

// Quantile returns the sample nearest to a rank from 0 to 1.
func (s Series) Quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

// Over divides each sample by the baseline's from the same round.
func (s Series) Over(baseline Series) Series {
	ratios := make(Series, len(s))
	for i := range s {
		ratios[i] = s[i] / baseline[i]
	}
	return ratios
}

func (s Series) String() string {
	return fmt.Sprintf("%.4g (%.4g to %.4g), n=%d", s.Quantile(0.5), s.Quantile(0), s.Quantile(1), len(s))
}

// Report makes the median a metric of the benchmark, in place of its time, and prints the spread.
// That does not go through b.Log, which cuts long output short.
func (s Series) Report(b *testing.B, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(s.Quantile(0.5), unit)
	fmt.Printf("%s %s: %v\n", b.Name(), unit, s)
}
