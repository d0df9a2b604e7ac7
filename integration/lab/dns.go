package lab

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// ServeDNS answers the guests' name look-ups from a fixed table, until stop is called.
// While no such server runs, their look-ups are refused.
func (l *Lab) ServeDNS(names map[string]netip.Addr) (stop func(), err error) {
	var conn *net.UDPConn
	err = l.Do(func() (err error) {
		conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(HostAddr(0), 53)))
		return err
	})
	if err != nil {
		return nil, err
	}
	go func() {
		packet := make([]byte, 1500)
		for {
			n, client, err := conn.ReadFromUDP(packet)
			if err != nil {
				return
			}
			if reply, err := answerDNS(packet[:n], names); err == nil {
				_, _ = conn.WriteToUDP(reply, client) // the client asks again
			}
		}
	}()
	return func() { conn.Close() }, nil
}

func answerDNS(query []byte, names map[string]netip.Addr) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return nil, err
	}
	m.Response, m.Authoritative, m.RecursionAvailable, m.Additionals = true, true, true, nil
	for _, question := range m.Questions {
		addr, known := names[strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))]
		switch {
		case !known:
			m.RCode = dnsmessage.RCodeNameError
		case question.Type == dnsmessage.TypeA:
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: addr.As4()},
			})
		}
	}
	return m.Pack()
}
