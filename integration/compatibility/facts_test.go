package compatibility

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// facts maps each thing that users may rely on to what must stay true of it.
type facts map[string]string

// lostIn lists the facts that no longer hold. A new fact is no loss.
func (f facts) lostIn(now facts) (lost []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		value, found := now[name]
		if !found {
			lost = append(lost, name+": removed")
		} else if value != f[name] {
			lost = append(lost, fmt.Sprintf("%s: changed from '%s' to '%s'", name, f[name], value))
		}
	}
	return lost
}

// The reference pages stand for the programs: `make check-generated` fails if one is stale.
const (
	commandsPage = "docs/reference/commands.md"
	metricsPage  = "docs/reference/metrics.md"
	valuesFile   = "daemonset/values.yaml"
)

var factsOf = map[string]func(t *testing.T, text string) facts{
	commandsPage: commandFacts,
	metricsPage:  metricFacts,
	valuesFile:   valueFacts,
}

func TestFlagsMetricsAndValuesAreKept(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, now version) {
		for file, parse := range factsOf {
			released := parse(t, release.read(t, file))
			if len(released) == 0 {
				t.Errorf("nothing was found in the release's %s, so nothing is compared", file)
			}
			reportBreaks(t, released.lostIn(parse(t, now.read(t, file))))
		}
	})
}

var (
	flagLine = regexp.MustCompile(`^  (?:(-\w), |    )(--[\w-]+)(?: (\S+))?  `)
	// Defaults that are told in words, or by the name of a variable, are part of the description.
	flagDefault = regexp.MustCompile(`\(default ("[^"]*"|[^\s$]+)\)$`)
)

func commandFacts(_ *testing.T, page string) facts {
	found := facts{}
	var command string
	for _, line := range strings.Split(page, "\n") {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			command = heading
			found[command] = ""
		}
		match := flagLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		short, long, argument := match[1], match[2], match[3]
		fact := argument
		if value := flagDefault.FindStringSubmatch(line); value != nil {
			fact += "=" + value[1]
		}
		found[command+" "+long] = fact
		if short != "" {
			found[command+" "+short] = long
		}
	}
	return found
}

var metricRow = regexp.MustCompile("(?m)^\\| `(lustre_agent_\\w+)` \\| (\\w+) \\|([^|]*)\\|")

func metricFacts(_ *testing.T, page string) facts {
	found := facts{}
	for _, match := range metricRow.FindAllStringSubmatch(page, -1) {
		labels := strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(match[3]))
		found.addMetric(match[1], match[2], labels)
	}
	return found
}

// addMetric counts a new label as a change too: it splits each series, and upsets queries that match on all labels.
func (f facts) addMetric(name, kind string, labels []string) {
	f["metric "+name] = fmt.Sprint(kind, slices.Sorted(slices.Values(labels)))
}

func valueFacts(t *testing.T, text string) facts {
	found := facts{}
	var add func(prefix string, values object)
	add = func(prefix string, values object) {
		for key, value := range values {
			if inner, _ := value.(object); len(inner) > 0 {
				add(prefix+key+".", inner)
			} else {
				found[prefix+key] = encode(value)
			}
		}
	}
	add("default of value ", decode(t, text))
	return found
}

// object is a JSON or YAML mapping.
type object = map[string]any

func decode(t *testing.T, text string) (decoded object) {
	t.Helper()
	lab.Check(t, yaml.Unmarshal([]byte(text), &decoded))
	return decoded
}

func encode(value any) string {
	text, _ := json.Marshal(value) // Every value here was decoded from JSON.
	return string(text)
}

func TestChangedFactsAreFound(t *testing.T) {
	now := today(t)
	for _, tt := range []struct{ file, old, replacement, want string }{
		{commandsPage, "--dry-run ", "--pretend ", "lustre-agent apply --dry-run: removed"},
		{commandsPage, "--fsx-region ", "--region ", "lustre-agent controller --fsx-region: removed"},
		{commandsPage, "## lustre-agent kmod sign", "## lustre-agent kmod seal", "lustre-agent kmod sign: removed"},
		{commandsPage, "-o, --output", "    --output", "lustre-agent status -o: removed"},
		{commandsPage, "(default text)", "(default json)", "status --output: changed from 'format=text' to 'format=json'"},
		{commandsPage, "--config string", "--config", "lustre-agent run --config: changed from 'string' to ''"},
		{metricsPage, "`lustre_agent_alive`", "`lustre_agent_up`", "metric lustre_agent_alive: removed"},
		{metricsPage, "| counter |", "| gauge |", "evictions_total: changed from 'counter[filesystem]' to 'gauge[filesystem]'"},
		{metricsPage, "`type`, `reason`", "`type`", "condition_degraded: changed from 'gauge[reason type]' to 'gauge[type]'"},
		{valuesFile, "observeOnly:", "watchOnly:", "default of value agent.observeOnly: removed"},
		{valuesFile, "observeOnly: false", "observeOnly: true", "agent.observeOnly: changed from 'false' to 'true'"},
	} {
		parse, text := factsOf[tt.file], now.read(t, tt.file)
		lost := parse(t, text).lostIn(parse(t, replace(t, text, tt.old, tt.replacement)))
		if got := strings.Join(lost, "\n"); !strings.Contains(got, tt.want) {
			t.Errorf("with %q for %q in %s, got:\n%s\nwant %q", tt.replacement, tt.old, tt.file, got, tt.want)
		}
	}
}
