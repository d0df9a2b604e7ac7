package lnet

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// LNet takes turns over the networks that it shares with a server, unless a selection rule gives one a priority.
// Lustre calls these rules UDSPs, and has them from 2.15.

// Requests on /dev/lnet, from libcfs_ioctl.h.
const (
	requestAddRule     = 0xC0B86569
	requestDeleteRule  = 0xC0B8656A
	requestGetRuleSize = 0xC0B8656B
	requestGetRule     = 0xC0B8656C
)

// struct lnet_ioctl_udsp of lnet-dlc.h. A rule's body has a struct lnet_ioctl_udsp_descr for the source, the destination
// and the router, each followed by its ranges of numbers.
const (
	ruleSize       = 32
	ruleIndex      = 8
	ruleAction     = 12
	ruleBodySize   = 16
	ruleBody       = 24
	actionPriority = 1

	matchSize      = 16
	matchNetType   = 8
	matchNetRanges = 12
)

// preferenceBody matches one local network. The number 0 is spelt with no range, as lnetctl spells it.
func preferenceBody(net nid.Net) []byte {
	match := func(name string) []byte { return append([]byte(name), make([]byte, matchSize-len(name))...) }
	source := match("SRC")
	order.PutUint32(source[matchNetType:], uint32(net.Type))
	if net.Number != 0 {
		order.PutUint32(source[matchNetRanges:], 1)
		for _, lowHighAndStride := range []uint32{uint32(net.Number), uint32(net.Number), 1} {
			source = order.AppendUint32(source, lowHighAndStride)
		}
	}
	return slices.Concat(source, match("DST"), match("RTE"))
}

// preferenceBuffer asks for the best priority, which is 0, as the last of the rules.
func preferenceBuffer(net nid.Net) []byte {
	body := preferenceBody(net)
	buffer := newBuffer(ruleSize+len(body), versionConfig)
	order.PutUint32(buffer[ruleIndex:], unset)
	order.PutUint32(buffer[ruleAction:], actionPriority)
	order.PutUint32(buffer[ruleBodySize:], uint32(len(body)))
	copy(buffer[ruleSize:], body)
	return buffer
}

// parsePreference returns the one local network that a rule's body matches, or the zero value if it matches anything else.
func parsePreference(body []byte) nid.Net {
	if len(body) < 3*matchSize {
		return nid.Net{}
	}
	var number uint32
	if order.Uint32(body[matchNetRanges:]) > 0 {
		number = order.Uint32(body[matchSize:])
	}
	net := nid.NetFromWire(order.Uint32(body[matchNetType:])<<16 | number&0xFFFF)
	if !slices.Equal(body, preferenceBody(net)) {
		return nid.Net{}
	}
	return net
}

// rules returns an entry for each rule: the network that it gives a priority, or the zero value if it does something else.
func (d device) rules() ([]nid.Net, error) {
	var nets []nid.Net
	for index := uint32(0); ; index++ {
		// An LNet with no rules reads this as another request, so it has the size of that one.
		sizing := newBuffer(128, versionConfig)
		order.PutUint32(sizing[ruleIndex:], index)
		if err := d.ioctl(requestGetRuleSize, sizing); err != nil {
			return nets, ignore(err, unix.ENOENT)
		}
		net, err := d.rule(index, int(order.Uint32(sizing[ruleIndex:])))
		if err != nil {
			return nets, err
		}
		nets = append(nets, net)
	}
}

func (d device) rule(index uint32, size int) (nid.Net, error) {
	if size <= ruleSize {
		return nid.Net{}, errors.New("this LNet lists its selection rules in a layout that the agent does not know")
	}
	body := make([]byte, size-ruleSize)
	var pinner runtime.Pinner
	pinner.Pin(&body[0])
	defer pinner.Unpin()
	buffer := newBuffer(ruleSize, versionConfig)
	order.PutUint32(buffer[ruleIndex:], index)
	order.PutUint32(buffer[ruleBodySize:], uint32(len(body)))
	order.PutUint64(buffer[ruleBody:], uint64(uintptr(unsafe.Pointer(&body[0]))))
	if err := d.ioctl(requestGetRule, buffer); err != nil || order.Uint32(buffer[ruleAction:]) != actionPriority {
		return nid.Net{}, err
	}
	return parsePreference(body), nil
}

func (d device) addPreference(net nid.Net) error {
	return ignore(d.ioctl(requestAddRule, preferenceBuffer(net)), unix.EALREADY)
}

func (d device) deletePreference(net nid.Net) error {
	nets, err := d.rules()
	index := slices.Index(nets, net)
	if index < 0 {
		return err
	}
	buffer := newBuffer(ruleSize, versionConfig)
	order.PutUint32(buffer[ruleIndex:], uint32(index))
	return d.ioctl(requestDeleteRule, buffer)
}

var (
	addPreferenceCall    = onDevice("lnet-add-preference", device.addPreference)
	deletePreferenceCall = onDevice("lnet-delete-preference", device.deletePreference)
)

// AddPreference has LNet send over a local network wherever the server is on it, while that path is as healthy as the others.
func (n Network) AddPreference(ctx context.Context, net nid.Net) error {
	_, err := addPreferenceCall.Do(ctx, n.Pool, "", net)
	return err
}

// DeletePreference undoes AddPreference.
func (n Network) DeletePreference(ctx context.Context, net nid.Net) error {
	_, err := deletePreferenceCall.Do(ctx, n.Pool, "", net)
	return err
}
