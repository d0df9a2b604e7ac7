package main

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

// Service is what `lab up` offers to the other commands. Its methods have the form that net/rpc asks for.
type Service struct {
	lab  *lab.Lab
	pair *lab.Pair // or nil
	stop func()
}

// Call holds the arguments of any method of [Service].
type Call struct {
	Args    []string
	Timeout time.Duration
	Fault   lab.Fault
}

func (s *Service) guest(name string) (*lab.Guest, error) {
	for _, g := range s.lab.Guests() {
		if g.Name == name {
			return g, nil
		}
	}
	return nil, fmt.Errorf("no guest %q; the lab has:\n%s", name, describe(s.lab))
}

func (s *Service) inGuest(call Call, f func(context.Context, *lab.Guest) error) error {
	g, err := s.guest(call.Args[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), call.Timeout)
	defer cancel()
	return f(ctx, g)
}

// Run takes a guest and a script.
func (s *Service) Run(call Call, result *lab.Result) error {
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) (err error) {
		*result, err = g.Exec(ctx, call.Args[1], nil)
		return err
	})
}

// Put takes a guest, an absolute path on the host and a path in the guest.
func (s *Service) Put(call Call, _ *lab.Result) error {
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) error { return g.Install(ctx, call.Args[1], call.Args[2]) })
}

// Reboot takes a guest.
func (s *Service) Reboot(call Call, _ *lab.Result) error {
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) error {
		if err := g.Shutdown(ctx); err != nil {
			return err
		}
		s.powerOff(g)
		return s.powerOn(ctx, g)
	})
}

// Reset takes a guest.
func (s *Service) Reset(call Call, _ *lab.Result) error {
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) error {
		s.powerOff(g)
		return s.powerOn(ctx, g)
	})
}

// Off takes a guest.
func (s *Service) Off(call Call, _ *lab.Result) error {
	return s.inGuest(call, func(_ context.Context, g *lab.Guest) error {
		s.powerOff(g)
		return nil
	})
}

// On takes a guest.
func (s *Service) On(call Call, _ *lab.Result) error { return s.inGuest(call, s.powerOn) }

func (s *Service) powerOff(g *lab.Guest) {
	if s.inPair(g) {
		s.pair.PowerOff(g)
		return
	}
	g.PowerOff()
}

func (s *Service) powerOn(ctx context.Context, g *lab.Guest) error {
	if s.inPair(g) {
		return s.pair.PowerOn(ctx, g)
	}
	return g.PowerOn(ctx)
}

// Console takes a guest.
func (s *Service) Console(call Call, result *lab.Result) error {
	return s.inGuest(call, func(_ context.Context, g *lab.Guest) error {
		result.Stdout = g.Console()
		return nil
	})
}

// Fault takes the server, as a guest's name or an address.
func (s *Service) Fault(call Call, _ *lab.Result) (err error) {
	if call.Fault.Server, err = netip.ParseAddr(call.Args[0]); err != nil {
		g, err := s.guest(call.Args[0])
		if err != nil {
			return err
		}
		call.Fault.Server = g.Addr()
	}
	_, err = s.lab.Inject(call.Fault)
	return err
}

// Heal ends every fault.
func (s *Service) Heal(Call, *lab.Result) error { return s.lab.Heal() }

// List describes the guests.
func (s *Service) List(_ Call, result *lab.Result) error {
	result.Stdout = describe(s.lab) + describePair(s.pair)
	return nil
}

// Namespace gives the path of the network namespace.
func (s *Service) Namespace(_ Call, result *lab.Result) error {
	result.Stdout = s.lab.Namespace() + "\n"
	return nil
}

// Down ends the lab.
func (s *Service) Down(Call, *lab.Result) error {
	time.AfterFunc(100*time.Millisecond, s.stop) // after the reply has gone
	return nil
}
