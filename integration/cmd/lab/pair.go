package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

var errNoPair = errors.New("this lab has no failover pair; start one with `lab up --pair`")

func (s *Service) inPair(g *lab.Guest) bool { return s.pair != nil && (g == s.pair.A || g == s.pair.B) }

func (s *Service) onPairServer(call Call, f func(context.Context, *lab.Guest) error) error {
	if s.pair == nil {
		return errNoPair
	}
	return s.inGuest(call, func(ctx context.Context, g *lab.Guest) error {
		if !s.inPair(g) {
			return fmt.Errorf("%s is not a server of the pair: want a or b", g.Name)
		}
		return f(ctx, g)
	})
}

// Move takes a server of the pair, and targets with commas between them.
func (s *Service) Move(call Call, _ *lab.Result) error {
	return s.onPairServer(call, func(ctx context.Context, g *lab.Guest) error {
		return s.pair.Move(ctx, g, strings.Split(call.Args[1], ",")...)
	})
}

// TakeOver takes a server of the pair.
func (s *Service) TakeOver(call Call, _ *lab.Result) error {
	return s.onPairServer(call, s.pair.TakeOver)
}

// Unmount takes targets with commas between them.
func (s *Service) Unmount(call Call, _ *lab.Result) error {
	if s.pair == nil {
		return errNoPair
	}
	ctx, cancel := context.WithTimeout(context.Background(), call.Timeout)
	defer cancel()
	return s.pair.Unmount(ctx, strings.Split(call.Args[0], ",")...)
}

func describePair(p *lab.Pair) string {
	if p == nil {
		return ""
	}
	return fmt.Sprintf("%s has %v on a, %v on b and %v unmounted\n",
		p.Source(), p.TargetsOn(p.A), p.TargetsOn(p.B), p.TargetsOn(nil))
}
