package migrate

import (
	"fmt"
	"strings"
	"testing"
)

func TestSummaryCountsRepeatsAndKeepsTheRest(t *testing.T) {
	text := pv("odd", "nfs: {server: nas}")
	for i := range 100 {
		text += pv(fmt.Sprint("v", i), hpe+rwx+fmt.Sprintf("persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: n%d, name: a}", i))
	}
	result, err := importText(text + pv("last", hpe+rwx))
	summary := result.Summary()
	if err != nil || len(result.Notes) != 102 || len(summary) != 8 {
		t.Fatalf("%d notes, %v, summed up as %q", len(result.Notes), err, summary)
	}
	for i, parts := range map[int][]string{
		0: {"odd: left out"},
		5: {`kubectl patch pv "v4"`},
		6: {"95 more times: deleting the old claim DESTROYS", `{"persistentVolumeReclaimPolicy":"Retain"}`, "v5, v6", "v54 and 45 others"},
		7: {"last: no namespace"},
	} {
		for _, part := range parts {
			if !strings.Contains(summary[i].String(), part) {
				t.Errorf("%q lacks %q", summary[i], part)
			}
		}
	}
}
