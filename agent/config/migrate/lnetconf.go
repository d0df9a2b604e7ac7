package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// globalParameters maps the keys of lnetctl's global section to the lnet module's parameters.
var globalParameters = map[string]string{
	"numa_range":          "lnet_numa_range",
	"max_intf":            "lnet_interfaces_max",
	"max_interfaces":      "lnet_interfaces_max",
	"drop_asym_route":     "lnet_drop_asym_route",
	"retry_count":         "lnet_retry_count",
	"transaction_timeout": "lnet_transaction_timeout",
	"health_sensitivity":  "lnet_health_sensitivity",
	"recovery_interval":   "lnet_recovery_interval",
	"response_tracking":   "lnet_response_tracking",
	"recovery_limit":      "lnet_recovery_limit",
	"router_sensitivity":  "router_sensitivity_percentage",
}

// liveState are the keys that describe the node that the file was saved from, and set nothing.
var liveState = []string{
	"nid", "status", "state", "type", "seq_no", "dev cpt",
	"statistics", "sent_stats", "received_stats", "dropped_stats", "health stats",
}

var lnetSections = []string{"net", "route", "routing", "peer", "global", "ip2nets", "buffers", "udsp", "numa"}

// isLNetConf tells lnet.conf from other YAML with no kind, such as a chart's values.
// It takes anything but a mapping, so that the error says what is expected.
func isLNetConf(root *yaml.Node) bool {
	return root.Kind != yaml.MappingNode ||
		slices.ContainsFunc(input.Pairs(root), func(p input.Pair) bool { return slices.Contains(lnetSections, p.Key.Value) })
}

// An lnetConf reads one document of /etc/lnet.conf, as `lnetctl export` writes it.
type lnetConf struct {
	*importer
	file string
}

func (c lnetConf) at(node *yaml.Node) place { return place{file: c.file, line: node.Line} }

func isEmpty(node *yaml.Node) bool {
	return len(node.Content) == 0 && (node.Value == "" || node.ShortTag() == "!!null")
}

func (c lnetConf) pairs(node *yaml.Node, what string) []input.Pair {
	if node.Kind != yaml.MappingNode && !isEmpty(node) {
		c.failf(c.at(node), "%s is not a mapping; write it as `lnetctl export` does", what)
	}
	return input.Pairs(node)
}

func (c lnetConf) items(node *yaml.Node, what string) []*yaml.Node {
	if node.Kind != yaml.SequenceNode && !isEmpty(node) {
		c.failf(c.at(node), "%s is not a list; start each entry with '- ', as `lnetctl export` does", what)
	}
	return input.Items(node)
}

func (c lnetConf) leaveOut(pair input.Pair) {
	if !slices.Contains(liveState, pair.Key.Value) {
		c.notef(c.at(pair.Key), "left out %.100s: a resource has no such setting", strings.TrimSuffix(pair.Key.Value+": "+pair.Value.Value, ": "))
	}
}

func (im *importer) addLNetConf(document input.Document) {
	c := lnetConf{im, document.File}
	for _, section := range c.pairs(document.Root, "the document") {
		if isEmpty(section.Value) {
			continue
		}
		im.concerned++
		switch name := section.Key.Value; name {
		case "net":
			for _, entry := range c.items(section.Value, name) {
				c.addNet(entry)
			}
		case "route":
			for _, entry := range c.items(section.Value, name) {
				c.addRoute(entry)
			}
		case "global":
			c.addGlobal(section.Value)
		case "ip2nets":
			for _, rule := range c.items(section.Value, name) {
				c.addIP2NetsEntry(rule)
			}
		default:
			c.leaveOut(section)
		}
	}
}

func (c lnetConf) addNet(entry *yaml.Node) {
	name := cmp.Or(input.Scalar(entry, "net type"), input.Scalar(entry, "net"))
	if name == "" {
		c.failf(c.at(entry), "the network has no `net type`; add one, like `- net type: tcp`")
		return
	}
	if c.addNetwork(c.at(entry), name, nil) == nil {
		return
	}
	for _, pair := range input.Pairs(entry) {
		switch pair.Key.Value {
		case "net type", "net":
		case "local NI(s)":
			for _, ni := range c.items(pair.Value, "local NI(s)") {
				for _, pair := range c.pairs(ni, "a local NI") {
					c.addInterfaceSetting(name, pair)
				}
				if address := input.Scalar(ni, "nid"); address != "" && input.Lookup(ni, "interfaces") == nil {
					c.notef(c.at(ni), "left out %.100s: it is one node's address, and names no interface; the agent will choose by route", address)
				}
			}
		default:
			// Before Lustre 2.10 a network had one interface, and these keys stood here.
			c.addInterfaceSetting(name, pair)
		}
	}
}

func (c lnetConf) addInterfaceSetting(network string, pair input.Pair) {
	switch pair.Key.Value {
	case "interfaces":
		names := append(strings.Fields(strings.ReplaceAll(pair.Value.Value, ",", " ")), numberedValues(pair.Value)...)
		c.addNetwork(c.at(pair.Key), network, names)
	case "tunables", "lnd tunables":
		for _, tunable := range c.pairs(pair.Value, pair.Key.Value) {
			c.addTunable(c.addNetwork(c.at(pair.Key), network, nil), tunable)
		}
	default:
		c.leaveOut(pair)
	}
}

// numberedValues reads a list, which lnetctl writes as a mapping from numbers.
func numberedValues(node *yaml.Node) []string {
	values := texts(node)
	for _, numbered := range input.Pairs(node) {
		values = append(values, numbered.Value.Value)
	}
	return values
}

// driverParameters maps the keys of `lnd tunables` to the parameters of each driver's module.
// The key timeout is not among them: lnetctl exports it, but does not import it.
var driverParameters = map[string]map[string]string{
	"ko2iblnd": {
		"peercredits_hiw":   "peer_credits_hiw",
		"concurrent_sends":  "concurrent_sends",
		"map_on_demand":     "map_on_demand",
		"fmr_pool_size":     "fmr_pool_size",
		"fmr_flush_trigger": "fmr_flush_trigger",
		"fmr_cache":         "fmr_cache",
		"ntx":               "ntx",
		"tos":               "tos",
	},
	"ksocklnd": {"tos": "tos"},
	"kefalnd":  {"nqps": "nqps"},
	"kkfilnd": {
		"prov_major_version": "prov_major_version",
		"prov_minor_version": "prov_minor_version",
		"auth_key":           "auth_key",
		"traffic_class":      "traffic_class",
	},
}

func (c lnetConf) addDriverTunable(network string, pair input.Pair) {
	parsed, _ := nid.ParseNet(network)
	module := parsed.Driver()
	parameter, known := driverParameters[module][pair.Key.Value]
	if !known {
		c.leaveOut(pair)
		return
	}
	at, value := c.at(pair.Key), pair.Value.Value
	// LNet takes these as "not set", where a module would take them as they are.
	if isEmpty(pair.Value) || value == "-1" || value == "0" && parameter != "tos" {
		return
	}
	if parameter != "traffic_class" {
		c.number(at, pair.Key.Value, value)
	}
	c.setParameter(at, module, parameter, value)
}

func (c lnetConf) addTunable(network *v1.Network, pair input.Pair) {
	field, known := map[string]**int32{
		"peer_timeout":        &network.Tunables.PeerTimeout,
		"peer_credits":        &network.Tunables.PeerCredits,
		"peer_buffer_credits": &network.Tunables.PeerBufferCredits,
		"credits":             &network.Tunables.Credits,
		"conns_per_peer":      &network.Tunables.ConnsPerPeer,
	}[pair.Key.Value]
	if !known {
		c.addDriverTunable(network.Name, pair)
		return
	}
	switch value := c.number(c.at(pair.Key), pair.Key.Value, pair.Value.Value); {
	case value == -1:
	case *field == nil:
		*field = &value
	case **field != value:
		c.notef(c.at(pair.Key), "left out %s: %d: a network has one value for all its interfaces, and %d came first", pair.Key.Value, value, **field)
	}
}

func (c lnetConf) addRoute(entry *yaml.Node) {
	var hops, priority int32
	for _, pair := range c.pairs(entry, "a route") {
		switch key, value := pair.Key.Value, pair.Value.Value; {
		case key == "net" || key == "gateway" || isEmpty(pair.Value):
		case (key == "hop" || key == "hops") && (value == "-1" || value == "4294967295"):
		case key == "hop" || key == "hops":
			hops = c.number(c.at(pair.Key), key, value)
		case key == "priority":
			priority = max(c.number(c.at(pair.Key), key, value), 0)
		default:
			c.leaveOut(pair)
		}
	}
	c.addRoutes(c.at(entry), input.Scalar(entry, "net"), input.Scalar(entry, "gateway"), hops, priority)
}

func (c lnetConf) addGlobal(section *yaml.Node) {
	for _, pair := range c.pairs(section, "global") {
		at, key, value := c.at(pair.Key), pair.Key.Value, pair.Value.Value
		switch parameter, known := globalParameters[key]; {
		case known:
			c.number(at, key, value)
			c.setParameter(at, "lnet", parameter, value)
		case key == "discovery" && c.number(at, key, value) == 0:
			c.setParameter(at, "lnet", "lnet_peer_discovery_disabled", "1")
		case key == "discovery":
			c.setParameter(at, "lnet", "lnet_peer_discovery_disabled", "0")
		default:
			c.leaveOut(pair)
		}
	}
}
