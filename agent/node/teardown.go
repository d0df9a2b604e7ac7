package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (l *loop) teardown() error {
	l.tearingDown = true
	if err := l.converge(); err != nil {
		return err
	}
	var left []string
	for _, m := range l.sortedMounts() {
		left = append(left, m.name+": "+m.verdict.Message)
	}
	if len(left) > 0 {
		return errors.New(strings.Join(left, "\n"))
	}
	boot := l.store.Boot.Get()
	if len(l.network.instances) > 0 && (len(boot.Modules) > 0 || len(boot.LNet.Interfaces)+len(boot.LNet.Routes) > 0) {
		var names []string
		for _, instance := range l.network.instances {
			names = append(names, instance.FSName)
		}
		return fmt.Errorf("the modules and LNet stay, because someone else has %s mounted", strings.Join(slices.Compact(names), ", "))
	}
	if err := l.takeDown(l.ctx); err != nil {
		return err
	}
	for path := range l.store.Lasting.Get().Guards {
		left = append(left, path)
	}
	if len(left) > 0 {
		return fmt.Errorf("%s could not be released; unmount what is there, and run teardown again", strings.Join(left, ", "))
	}
	if err := l.host.BoundShutdown(l.ctx, false); err != nil {
		l.log.Info("the shutdown unit was not stopped", "cause", err)
	}
	return l.agent.options.Dirs.Remove()
}
