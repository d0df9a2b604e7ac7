package lnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// rulePriority comes before the main table and after the rules of pod networks.
const rulePriority = 32000

// linkSettings make each link answer ARP only for its own address, and accept what arrives on it.
var linkSettings = map[string]string{"arp_ignore": "1", "arp_announce": "2", "rp_filter": "2"}

func settingPath(link, name string) string { return "/proc/sys/net/ipv4/conf/" + link + "/" + name }

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

func (r SourceRoute) rule() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Priority, rule.Table, rule.Src = rulePriority, r.Table, ipNet(netip.PrefixFrom(r.Address.Addr(), 32))
	return rule
}

// listSourceRouted counts a rule only while its table has a route: a link that goes down loses its routes and keeps its rule.
func listSourceRouted() []netip.Addr {
	var addresses []netip.Addr
	rules, _ := dump(func() ([]netlink.Rule, error) { return netlink.RuleList(netlink.FAMILY_V4) })
	for _, rule := range rules {
		if rule.Src == nil || rule.Priority == rulePriority && len(tableRoutes(rule.Table)) == 0 {
			continue
		}
		if address, ok := netip.AddrFromSlice(rule.Src.IP.To4()); ok {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func tableRoutes(table int) []netlink.Route {
	routes, _ := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
	})
	return routes
}

// LinkSettings returns the present values of the settings that AddSourceRoute changes.
func (Network) LinkSettings(link string) map[string]string {
	values := map[string]string{}
	for name := range linkSettings {
		if value, err := os.ReadFile(settingPath(link, name)); err == nil {
			values[name] = strings.TrimSpace(string(value))
		}
	}
	return values
}

// AddSourceRoute gives a link a routing table of its own. The main table is left as it is.
func (Network) AddSourceRoute(r SourceRoute) error {
	link, err := netlink.LinkByName(r.Link)
	if err != nil {
		return fmt.Errorf("find %s: %w", r.Link, err)
	}
	index, source := link.Attrs().Index, r.Address.Addr().AsSlice()
	routes := []netlink.Route{{LinkIndex: index, Table: r.Table, Src: source, Dst: ipNet(r.Address.Masked()), Scope: netlink.SCOPE_LINK}}
	for _, main := range tableRoutes(unix.RT_TABLE_MAIN) {
		if gateway, ok := netip.AddrFromSlice(main.Gw.To4()); ok && r.Address.Contains(gateway) && isDefault(main) {
			routes = append(routes, netlink.Route{LinkIndex: index, Table: r.Table, Src: source, Dst: main.Dst, Gw: main.Gw})
		}
	}
	for _, route := range routes {
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("add a route to table %d: %w", r.Table, err)
		}
	}
	if err := ignore(netlink.RuleAdd(r.rule()), unix.EEXIST); err != nil {
		return fmt.Errorf("add a rule for %s: %w", r.Address.Addr(), err)
	}
	return writeSettings(r.Link, linkSettings)
}

func isDefault(route netlink.Route) bool { return route.Dst == nil || route.Dst.IP.IsUnspecified() }

// DeleteSourceRoute undoes AddSourceRoute.
func (Network) DeleteSourceRoute(r SourceRoute) error {
	errs := []error{ignore(netlink.RuleDel(r.rule()), unix.ENOENT), writeSettings(r.Link, r.Replaced)}
	for _, route := range tableRoutes(r.Table) {
		route.Flags = 0
		errs = append(errs, ignore(netlink.RouteDel(&route), unix.ESRCH))
	}
	return errors.Join(errs...)
}

func writeSettings(link string, values map[string]string) error {
	var errs []error
	for name := range linkSettings {
		if value, ok := values[name]; ok {
			errs = append(errs, ignore(os.WriteFile(settingPath(link, name), []byte(value), 0), os.ErrNotExist))
		}
	}
	return errors.Join(errs...)
}
