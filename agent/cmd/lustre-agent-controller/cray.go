package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lustre-agent/lustre-agent/agent/controller"
	"github.com/lustre-agent/lustre-agent/agent/controller/cray"
)

func crayPart() part {
	var trusted []string
	return part{
		name: "cray",
		flags: func(flags *pflag.FlagSet) {
			flags.Func("cray-namespaces", "`namespaces` whose lus.cray.hpe.com file systems are trusted and mounted, comma-separated", func(list string) error {
				for _, name := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
					if len(validation.IsDNS1123Label(name)) > 0 {
						return fmt.Errorf("%q is not a namespace's name; list each by its exact name", name)
					}
					if !slices.Contains(trusted, name) {
						trusted = append(trusted, name)
					}
				}
				return nil
			})
		},
		setup: func(_ context.Context, mgr manager.Manager, _ controller.Options) error {
			if len(trusted) == 0 {
				return nil
			}
			return cray.Setup(mgr, trusted)
		},
	}
}
