package measure

import "testing"

func TestRatiosPairTheSamplesOfOneRound(t *testing.T) {
	got := Series{9, 1, 4}.Over(Series{3, 2, 4}).String()
	if want := "1 (0.5 to 3), n=3"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
