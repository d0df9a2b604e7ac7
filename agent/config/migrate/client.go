package migrate

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/internal/tunable"
)

// clientConfigName names the one LustreClientConfig that all of modprobe.d and lnet.conf add up to.
const clientConfigName = "imported"

// Above what a LustreClientConfig may hold, so that validation names the limit, and no list grows long.
const maxEntries = 512

type clientConfig struct {
	spec v1.ClientConfigSpec
	// from is the first place that added to spec.
	from place
	// lnetOptions are lnet's networks, ip2nets and routes. Only the last of each counts, so they are read at the end.
	lnetOptions map[string]placedValue
	// onSomeHosts are the networks of the ip2nets rules that were left out.
	onSomeHosts map[string]bool
}

type placedValue struct {
	value string
	at    place
}

// edit returns the spec, to be changed by what stands at a place.
func (c *clientConfig) edit(at place) *v1.ClientConfigSpec {
	if c.from == (place{}) {
		c.from = at
	}
	return &c.spec
}

func (im *importer) setParameter(at place, module, name, value string) {
	if err := v1.CheckModuleParameter(module, name, value); err != nil {
		im.notef(at, "left out %s's %.100s: %v", module, name, err)
		return
	}
	modules := &im.client.edit(at).Modules
	if modules.Parameters == nil {
		modules.Parameters = map[string]map[string]string{}
	}
	if modules.Parameters[module] == nil {
		modules.Parameters[module] = map[string]string{}
	}
	if earlier, ok := modules.Parameters[module][name]; ok && earlier != value {
		im.notef(at, "left out %s's earlier %s=%s: the last value wins", module, name, earlier)
	}
	modules.Parameters[module][name] = value
}

// setTunable adds a setting of lctl's for the whole node.
func (im *importer) setTunable(at place, name, value string) {
	if err := checkTunable(name, value); err != nil {
		im.notef(at, "left out %.100q: %v", name+"="+value, err)
		return
	}
	spec := im.client.edit(at)
	if spec.Tunables == nil {
		spec.Tunables = map[string]string{}
	}
	if earlier, ok := spec.Tunables[name]; ok && earlier != value {
		im.notef(at, "left out the earlier %s=%s: the last value wins", name, earlier)
	}
	spec.Tunables[name] = value
}

// checkTunable refuses what validate would refuse or warn of.
func checkTunable(name, value string) error {
	if strings.HasPrefix(value, "+") || strings.HasPrefix(value, "-") && !isDigits.MatchString(value[1:]) {
		return errors.New("it changes a mask, and a resource states a whole value")
	}
	return cmp.Or(input.CheckWord(value), tunable.Check(name, value), v1.CheckTunable(name, value))
}

// addNetwork adds a network, or adds interfaces to it. It returns nil for lo, and after an error.
func (im *importer) addNetwork(at place, name string, interfaces []string) *v1.Network {
	parsed, err := nid.ParseNet(name)
	if err != nil {
		im.failf(at, "%v", err)
		return nil
	}
	if parsed.Type == nid.Loopback {
		return nil
	}
	lnet := &im.client.edit(at).LNet
	i := slices.IndexFunc(lnet.Networks, func(n v1.Network) bool { return n.Name == parsed.String() })
	if i < 0 {
		if i = len(lnet.Networks); i > maxEntries {
			return nil
		}
		lnet.Networks = append(lnet.Networks, v1.Network{Name: parsed.String()})
	}
	network := &lnet.Networks[i]
	for _, name := range interfaces {
		if len(network.Interfaces) <= maxEntries && !slices.Contains(network.Interfaces, name) {
			network.Interfaces = append(network.Interfaces, name)
		}
	}
	return network
}

// addRoutes adds a route for each network and gateway that two patterns expand to.
func (im *importer) addRoutes(at place, networkPattern, gatewayPattern string, hops, priority int32) {
	lnet := &im.client.edit(at).LNet
	if len(lnet.Routes) > maxEntries || len(im.errs) > 0 {
		return
	}
	networks, netErr := expandAs(networkPattern, nid.ParseNet)
	gateways, gatewayErr := expandAs(gatewayPattern, nid.ParseNID)
	if err := errors.Join(netErr, gatewayErr); err != nil {
		im.failf(at, "route: %v", err)
		return
	}
	for _, network := range networks {
		for _, gateway := range gateways {
			route := v1.Route{Network: network.String(), Gateway: gateway.String(), Hops: hops, Priority: priority}
			if len(lnet.Routes) <= maxEntries && !slices.Contains(lnet.Routes, route) {
				lnet.Routes = append(lnet.Routes, route)
			}
		}
	}
}

// dropLocalRoutes does as LNet does, so that one routes= line can serve every node of a site.
func (im *importer) dropLocalRoutes() {
	lnet := &im.client.spec.LNet
	lnet.Routes = slices.DeleteFunc(lnet.Routes, func(route v1.Route) bool {
		isLocal := slices.ContainsFunc(lnet.Networks, func(n v1.Network) bool { return n.Name == route.Network })
		if isLocal {
			im.notef(im.client.from, "left out the route to %s through %s: that network is local", route.Network, route.Gateway)
		}
		return isLocal
	})
}

func (im *importer) finishClient() *v1.LustreClientConfig {
	im.convertLNetOptions()
	im.dropLocalRoutes()
	im.dropRoutesOfSomeHosts()
	if len(im.client.spec.LNet.Routes) == 0 {
		im.client.spec.LNet.Routes = nil
	}
	if reflect.ValueOf(im.client.spec).IsZero() {
		return nil
	}
	client := &v1.LustreClientConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.APIVersion, Kind: v1.ClientConfigKind},
		ObjectMeta: metav1.ObjectMeta{Name: clientConfigName},
		Spec:       im.client.spec,
	}
	fieldErrs, _ := errors.AsType[v1.FieldErrors](client.Validate())
	for _, err := range fieldErrs {
		im.failf(im.client.from, "%v", err)
	}
	return client
}
