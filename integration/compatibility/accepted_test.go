package compatibility

import "testing"

// accepted holds the differences from a release that break nobody, each with the reason why not.
// A key is the difference, exactly as the failing test printed it.
var accepted = map[string]string{
	"CRD.LustreFileSystem/v1.status.reasons.items.reason: maxLength changed from null to 64": "only the controller writes it, " +
		"and every reason that an agent gives is shorter",
	`CRD.LustreClientConfig/v1: subresources changed from {} to {"status":{}}`: "the kind had no status, " +
		"so no write that worked before is treated differently",
	"CRD.LustreClientConfig/v1.spec.lnet.networks: x-kubernetes-validations gained " +
		"self.filter(n, has(n.preferred) && n.preferred).size() <= 1": "it concerns only the new field preferred",
}

// reportBreaks fails the test for each difference that is not accepted.
func reportBreaks(t *testing.T, differences []string) {
	t.Helper()
	for _, difference := range differences {
		if accepted[difference] == "" {
			t.Errorf("%q\nUndo this change or, if it breaks nobody, add it to accepted_test.go with the reason.", difference)
		}
	}
}
