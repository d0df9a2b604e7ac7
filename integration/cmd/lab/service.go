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
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) error { return g.Reboot(ctx) })
}

// Reset takes a guest.
func (s *Service) Reset(call Call, _ *lab.Result) error {
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) error {
		g.PowerOff()
		return g.PowerOn(ctx)
	})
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
	result.Stdout = describe(s.lab)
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
