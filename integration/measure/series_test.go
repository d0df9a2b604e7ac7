package measure

import (
	"slices"
	"testing"
)

func TestRatiosPairTheSamplesOfOneRound(t *testing.T) {
	got := Series{9, 1, 4}.Over(Series{3, 2, 4}).String()
	if want := "1 (0.5 to 3), n=3"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestParseDurationsGivesMilliseconds(t *testing.T) {
	got, err := ParseDurations("1500000\n2000000000")
	if want := (Series{1.5, 2000}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", []float64(got), err, []float64(want))
	}
	if _, err := ParseDurations("1500000\n2s\n"); err == nil {
		t.Error("a time with a unit was taken for nanoseconds")
	}
}
