package migrate

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// This file reads the values of the lnet module's networks and routes, as lnet/lnet/config.c does.

func (im *importer) convertLNetOptions() {
	networks, ip2nets, routes := im.client.lnetOptions["networks"], im.client.lnetOptions["ip2nets"], im.client.lnetOptions["routes"]
	switch {
	case networks.value != "" && ip2nets.value != "":
		im.failf(ip2nets.at, "ip2nets is set, and so is networks (%s), but LNet takes one of the two; remove one", networks.at)
	case networks.value != "":
		im.addNetworkList(networks.at, networks.value)
	case ip2nets.value != "":
		im.addIP2NetsOption(ip2nets.at, ip2nets.value)
	}
	for _, rule := range splitRules(routes.value) {
		im.addRouteRule(routes.at, rule)
	}
}

var (
	// A network, its interfaces, and the CPU partitions that it is bound to.
	networkEntry = regexp.MustCompile(`^\s*([^\s,()\[\]]+)\s*(?:\(([^()]*)\))?\s*(\[[^\[\]]*\])?\s*(?:,|$)`)
	partitions   = regexp.MustCompile(`\[[^\[\]]*\]`)
)

func (im *importer) addNetworkList(at place, list string) {
	for rest := list; strings.TrimSpace(rest) != ""; {
		match := networkEntry.FindStringSubmatch(rest)
		if match == nil {
			cause := "cannot be read"
			if strings.Count(list, "(") != strings.Count(list, ")") || strings.Count(list, "[") != strings.Count(list, "]") {
				cause = "has an unclosed bracket"
			}
			im.failf(at, "networks: %.100q %s; write it like tcp0(eth0),o2ib0(ib0)", rest, cause)
			return
		}
		rest = rest[len(match[0]):]
		if bound := partitions.FindString(match[0]); bound != "" {
			im.notef(at, "left out the CPU partitions %.100s of %.100s: a resource cannot bind a network to them", bound, match[1])
		}
		im.addNetwork(at, match[1], strings.Fields(strings.ReplaceAll(partitions.ReplaceAllString(match[2], ""), ",", " ")))
	}
}

// splitRules cuts at semicolons, and drops comments and empty rules.
func splitRules(text string) []string {
	var rules []string
	for rule := range strings.SplitSeq(text, ";") {
		rule, _, _ = strings.Cut(rule, "#")
		if rule = strings.TrimSpace(rule); rule != "" {
			rules = append(rules, rule)
		}
	}
	return rules
}

var gatewayPriority = regexp.MustCompile(`^(.*@\w+|[^:@]*):(\d+)$`)

// addRouteRule reads `network [hops] gateway[:priority]...`.
func (im *importer) addRouteRule(at place, rule string) {
	fields := strings.Fields(partitions.ReplaceAllStringFunc(rule, func(list string) string { return strings.ReplaceAll(list, " ", "") }))
	network, gateways := fields[0], fields[1:]
	var hops int32
	if len(gateways) > 0 && isDigits.MatchString(gateways[0]) {
		hops, gateways = im.number(at, "hops", gateways[0]), gateways[1:]
	}
	if len(gateways) == 0 {
		im.failf(at, "routes: %.100q has no gateway; write it like routes=\"o2ib1 10.0.0.5@tcp\", in double quotes", rule)
	}
	for _, gateway := range gateways {
		var priority int32
		if match := gatewayPriority.FindStringSubmatch(gateway); match != nil {
			gateway, priority = match[1], im.number(at, "priority", match[2])
		}
		im.addRoutes(at, network, gateway, hops, priority)
	}
}

func (im *importer) number(at place, name, text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		im.failf(at, "%s: %.100q is not a whole number in range; write only digits", name, text)
	}
	return int32(n)
}

const (
	maxExpansion = 256
	maxPattern   = 1024
)

// expandAs expands a pattern and parses each result.
func expandAs[T any](pattern string, parse func(string) (T, error)) ([]T, error) {
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("%.100q is longer than %d bytes; shorten it", pattern, maxPattern)
	}
	texts, err := expand(pattern)
	if err != nil {
		return nil, fmt.Errorf("%.100q %w", pattern, err)
	}
	values := make([]T, len(texts))
	for i, text := range texts {
		if values[i], err = parse(text); err != nil {
			return nil, err
		}
	}
	return values, nil
}

var (
	numberRange = regexp.MustCompile(`^(\d{1,9})-(\d{1,9})(?:/([1-9]\d{0,8}))?$`)
	errTooMany  = fmt.Errorf("stands for more than %d values; narrow it", maxExpansion)
)

// expand writes out each [a,b] and [low-high/step].
func expand(pattern string) ([]string, error) {
	before, rest, found := strings.Cut(pattern, "[")
	if !found {
		return []string{pattern}, nil
	}
	list, after, closed := strings.Cut(rest, "]")
	if !closed {
		return nil, fmt.Errorf("has an unclosed bracket; write it like 10.0.0.[1-4]@tcp")
	}
	tails, err := expand(after)
	if err != nil {
		return nil, err
	}
	var texts []string
	for choice := range strings.SplitSeq(list, ",") {
		values, err := expandRange(choice)
		if err != nil {
			return nil, err
		}
		if len(texts)+len(values)*len(tails) > maxExpansion {
			return nil, errTooMany
		}
		for _, value := range values {
			for _, tail := range tails {
				texts = append(texts, before+value+tail)
			}
		}
	}
	return texts, nil
}

func expandRange(choice string) ([]string, error) {
	match := numberRange.FindStringSubmatch(choice)
	if match == nil {
		return []string{choice}, nil
	}
	low, _ := strconv.Atoi(match[1])
	high, _ := strconv.Atoi(match[2])
	step, _ := strconv.Atoi(match[3])
	step = max(step, 1)
	switch {
	case low > high:
		return nil, fmt.Errorf("has the range %s, which runs backward; swap its ends", choice)
	case (high-low)/step >= maxExpansion:
		return nil, errTooMany
	}
	var values []string
	for n := low; n <= high; n += step {
		values = append(values, strconv.Itoa(n))
	}
	return values, nil
}
