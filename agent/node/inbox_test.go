package node

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestPodsThatStartTogetherShareAWakeUp(t *testing.T) {
	const pods, pause = 100, 10 * time.Millisecond
	for _, tt := range []struct {
		name    string
		waiting bool
		want    int
	}{
		{name: "the first at once, and then one in each period", want: 1 + int(pods*pause/gatherPeriod)},
		{name: "a pod that waits for a mount is never held back", waiting: true, want: pods},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				agent := New(Options{})
				wakeUps, podsSeen := 0, 0
				turnIfWoken := func() {
					synctest.Wait()
					select {
					case <-agent.inbox.wake:
						wakeUps++
						podsSeen = len(*agent.inbox.take().uses)
					default:
					}
				}
				var uses []Use
				for pod := range pods {
					uses = append(uses, Use{Pod: strconv.Itoa(pod), Waiting: tt.waiting})
					agent.SetUses(uses)
					turnIfWoken()
					time.Sleep(pause)
					turnIfWoken()
				}
				if wakeUps != tt.want || podsSeen != pods {
					t.Errorf("%d wake-ups showed %d pods; want %d and %d", wakeUps, podsSeen, tt.want, pods)
				}
			})
		})
	}
}

func TestAnEarlyTurnTakesGatheredNews(t *testing.T) {
	agent := New(Options{})
	agent.SetUses(nil)
	agent.SetUses([]Use{{Pod: "job"}})
	if uses := *agent.inbox.take().uses; len(uses) != 1 {
		t.Errorf("the loop is given %v; want the pod, or it could unmount under it", uses)
	}
}
