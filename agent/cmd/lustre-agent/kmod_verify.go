package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
	"github.com/lustre-agent/lustre-agent/kmod/pack"
)

type verifyCommand struct {
	kernels, drivers, parameters, certificates []string
	root, symvers, arch                        string
	policy                                     kmod.Policy
	strict                                     bool
	registry                                   oci.Client
	scratch                                    string
}

// verification is the verdict on one source for one kernel.
type verification struct {
	Kernel  string `json:"kernel"`
	Source  string `json:"source"`
	Usable  bool   `json:"usable"`
	Version string `json:"version,omitempty"`
	// Chosen marks the one of several sources that a node would load, if it had them in this order.
	Chosen bool `json:"chosen,omitempty"`
	*kmod.Problem
	// Order is the order of loading.
	Order []string `json:"order"`
	kmod.Findings
}

func newKmodVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [SOURCE...]",
		Short: "Predict whether a kernel will load a Lustre client",
		Long: "Predict whether a kernel will load a Lustre client, and if not, why. It loads nothing and needs no privilege.\n\n" +
			"A source is a directory, an image, or RPM or Debian packages (taken together). With none, the modules under --root are meant.\n" +
			"Without --kernel, the kernel is the running one with its policy and modprobe.d, or with --root each one installed there.\n" +
			"Every source must fit every kernel.",
		Example: "  lustre-agent kmod verify\n  lustre-agent kmod verify --kernel 5.14.0-427.68.1.el9_4.x86_64 --symvers Module.symvers kmod-lustre-client.rpm",
	}
	var c verifyCommand
	flags := cmd.Flags()
	flags.StringArrayVar(&c.kernels, "kernel", nil, "a `release`, or the directory of a kernel's own modules; may be repeated")
	flags.StringVar(&c.root, "root", "", "the `directory` under which the kernels are installed, such as an unpacked OS image")
	flags.StringVar(&c.symvers, "symvers", "", "the kernel's Module.symvers `file`, if it is not in a usual place")
	flags.StringVar(&c.arch, "arch", "", "amd64, arm64 or ppc64le, if the release does not say")
	flags.StringSliceVar(&c.drivers, "driver", []string{"ksocklnd"}, "the network drivers' `modules`")
	flags.StringArrayVar(&c.parameters, "parameter", nil, "a `module.name=value` to load with; may be repeated")
	flags.BoolVar(&c.policy.SignatureEnforced, "sig-enforce", false, "the kernel will run with module.sig_enforce")
	flags.BoolVar(&c.policy.Lockdown, "lockdown", false, "the kernel will run under lockdown, as with Secure Boot")
	flags.StringArrayVar(&c.certificates, "certificate", nil, "a `file` with a certificate that the kernel trusts; may be repeated")
	flags.BoolVar(&c.strict, "strict", false, "fail also if something could not be checked, or a parameter is unknown")
	registry, format := addRegistryFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, sources []string) (err error) {
		if c.registry, err = registry(); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(c.scratch) }()
		results, err := c.run(cmd.Context(), sources)
		if err != nil {
			return err
		}
		if *format == outputJSON {
			err = printJSON(cmd.OutOrStdout(), results)
		} else {
			printVerifications(cmd.OutOrStdout(), results)
		}
		doubts := 0
		for _, v := range results {
			if doubts += len(v.Unchecked) + len(v.UnknownParameters); err == nil && !v.Usable {
				err = errReported
			}
		}
		if err == nil && c.strict && doubts > 0 {
			return errors.New("--strict allows no unchecked point and no unknown parameter")
		}
		return err
	}
	return cmd
}

func (c *verifyCommand) run(ctx context.Context, sources []string) ([]verification, error) {
	kernels, err := c.readKernels()
	if err != nil {
		return nil, badInput(err)
	}
	config, err := c.readConfig()
	if err != nil {
		return nil, badInput(err)
	}
	openers, err := c.openers(ctx, sources)
	if err != nil {
		return nil, badInput(err)
	}
	var results []verification
	for _, kernel := range kernels {
		found, err := c.verify(kernel, openers, config)
		if err != nil {
			return nil, err
		}
		results = append(results, found...)
	}
	return results, nil
}

// verify judges each source for one kernel.
func (c *verifyCommand) verify(kernel *kmod.Kernel, sources []bundleOpener, config *kmod.Config) ([]verification, error) {
	var results []verification
	var offers []modset.Offer
	for _, source := range sources {
		bundle, err := source.open(kernel)
		var client *kmod.Client
		if err == nil {
			client, err = kernel.FindClient(bundle, c.drivers, config)
		}
		v := verification{Kernel: kernel.Release, Source: source.name, Order: []string{}, Findings: kmod.Findings{UnknownParameters: []string{}, Unchecked: []string{}}}
		switch {
		case err == nil:
			v.describe(client, c.drivers)
			offers = append(offers, modset.Offer{Set: modset.New(kernel.Release, source.name, client)})
		case errors.As(err, &v.Problem):
			offers = append(offers, modset.Offer{Problem: v.Problem})
		default:
			return nil, err
		}
		results = append(results, v)
	}
	chosen := modset.Choose(slices.Values(offers), modset.Facts{}).Set
	for i, offer := range offers {
		results[i].Chosen = len(offers) > 1 && chosen != nil && offer.Set == chosen
	}
	return results, nil
}

func (v *verification) describe(client *kmod.Client, drivers []string) {
	v.Version, v.Order = client.Version, slices.Concat(client.Network, client.FileSystem).Names()
	v.UnknownParameters = append(v.UnknownParameters, client.UnknownParameters...)
	v.Unchecked = append(v.Unchecked, client.Unchecked...)
	for _, driver := range drivers {
		if v.Problem == nil {
			v.Problem = client.DriverProblems[driver]
		}
	}
	v.Usable = v.Problem == nil
}

// live reports whether the running system is meant.
func (c *verifyCommand) live() bool { return c.root == "" && len(c.kernels) == 0 }

func (c *verifyCommand) readKernels() (kernels []*kmod.Kernel, err error) {
	if c.arch = strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(c.arch); !slices.Contains([]string{"", "amd64", "arm64", "ppc64le"}, c.arch) {
		return nil, fmt.Errorf("--arch %q is not known; use amd64, arm64 or ppc64le", c.arch)
	}
	names := c.kernels
	if c.root != "" {
		if _, err := os.ReadDir(c.root); err != nil {
			return nil, fmt.Errorf("--root: %w", err)
		}
		if len(names) == 0 {
			if names = kmod.InstalledKernels(c.root); len(names) == 0 {
				return nil, fmt.Errorf("no kernel is installed under %s; name one with --kernel", c.root)
			}
		}
	}
	if c.live() {
		kernel, err := kmod.RunningKernel("/")
		if err != nil {
			return nil, fmt.Errorf("%w; name a kernel with --kernel", err)
		}
		kernels = append(kernels, kernel)
	}
	for _, name := range names {
		var kernel *kmod.Kernel
		if kmod.IsRelease(name) {
			kernel, err = kmod.ReadKernel(c.root, name)
		} else if kernel, err = kmod.ReadKernelTree(name); errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("%q is neither a directory nor a release as \"uname -r\" prints it", name)
		}
		if err != nil {
			return nil, fmt.Errorf("--kernel: %w", err)
		}
		kernels = append(kernels, kernel)
	}
	if c.symvers != "" && len(kernels) > 1 {
		return nil, errors.New("--symvers is one kernel's; name that one alone with --kernel")
	}
	for _, kernel := range kernels {
		if err := c.adjust(kernel); err != nil {
			return nil, err
		}
	}
	return kernels, nil
}

func (c *verifyCommand) adjust(kernel *kmod.Kernel) error {
	kernel.Thorough = true
	kernel.Policy.SignatureEnforced = kernel.Policy.SignatureEnforced || c.policy.SignatureEnforced
	kernel.Policy.Lockdown = kernel.Policy.Lockdown || c.policy.Lockdown
	if c.arch != "" {
		kernel.Arch = c.arch
	}
	for _, file := range c.certificates {
		certs, err := kmod.ReadCertificates(file)
		if err != nil {
			return fmt.Errorf("--certificate: %w", err)
		}
		kernel.Certificates = append(kernel.Certificates, certs...)
	}
	if c.symvers != "" {
		if err := kernel.UseSymvers(c.symvers); err != nil {
			return fmt.Errorf("--symvers: %w", err)
		}
	}
	return nil
}

func (c *verifyCommand) readConfig() (config *kmod.Config, err error) {
	config = &kmod.Config{}
	if c.live() || c.root != "" { // This machine's modprobe.d says nothing about another's kernel.
		if config, err = kmod.ReadConfig(c.root); err != nil {
			return nil, err
		}
	}
	for _, parameter := range c.parameters {
		key, value, hasValue := strings.Cut(parameter, "=")
		module, name, hasModule := strings.Cut(key, ".")
		if !hasValue || !hasModule || module == "" || name == "" {
			return nil, fmt.Errorf("--parameter %q: write it like ksocklnd.credits=2560", parameter)
		}
		config.Set(module, name, value)
	}
	return config, nil
}

type bundleOpener struct {
	name string
	open func(*kmod.Kernel) (*kmod.Bundle, error)
}

func (c *verifyCommand) openers(ctx context.Context, sources []string) (openers []bundleOpener, err error) {
	if len(sources) == 0 {
		return []bundleOpener{{"the host", func(*kmod.Kernel) (*kmod.Bundle, error) { return kmod.HostBundle(c.root), nil }}}, nil
	}
	directory := func(dir, name string) bundleOpener {
		return bundleOpener{name, func(*kmod.Kernel) (*kmod.Bundle, error) { return kmod.OpenBundle("", dir, name) }}
	}
	var packages []string
	for _, source := range sources {
		info, statErr := os.Stat(source)
		if statErr == nil && info.IsDir() {
			openers = append(openers, directory(source, source))
			continue
		}
		if c.scratch == "" {
			if c.scratch, err = os.MkdirTemp("", "lustre-agent-verify-"); err != nil {
				return nil, err
			}
		}
		switch _, refErr := oci.ParseReference(source, "0.0"); {
		case pack.IsPackage(source):
			if _, err := pack.Unpack(source, filepath.Join(c.scratch, "packages")); err != nil {
				return nil, err
			}
			packages = append(packages, source)
		case statErr == nil:
			return nil, fmt.Errorf("%s is not a directory, or an RPM or Debian package; for one module, use \"kmod inspect\"", source)
		case !oci.IsImage(source) || strings.HasPrefix(source, ".") || strings.HasSuffix(source, ".rpm") || strings.HasSuffix(source, ".deb"):
			return nil, statErr
		case refErr != nil:
			return nil, fmt.Errorf("there is no such file, and %w", refErr)
		default:
			openers = append(openers, bundleOpener{source, func(kernel *kmod.Kernel) (*kmod.Bundle, error) {
				dir, err := os.MkdirTemp(c.scratch, "image-")
				if err != nil {
					return nil, err
				}
				return c.registry.PullBundle(ctx, source, kernel, dir)
			}})
		}
	}
	if len(packages) > 0 {
		dir := filepath.Join(c.scratch, "packages")
		openers, err = append(openers, directory(dir, strings.Join(packages, ", "))), os.MkdirAll(dir, 0o755)
	}
	return openers, err
}

func printVerifications(w io.Writer, results []verification) {
	for _, v := range results {
		if v.Usable {
			fmt.Fprintf(w, "ok    %s  Lustre %s from %s, %d modules\n", v.Kernel, printableLine(v.Version), v.Source, len(v.Order))
		} else {
			fmt.Fprintf(w, "FAIL  %s  %s  %s\n      next: %s\n", v.Kernel, v.Reason, printableLine(v.Message), v.Fix)
		}
		if v.Chosen {
			fmt.Fprintln(w, "      a node with these sources, in this order, would load this one")
		}
		for _, name := range v.UnknownParameters {
			fmt.Fprintf(w, "      unknown parameter, which the kernel will ignore: %s\n", name)
		}
		for _, note := range v.Unchecked {
			fmt.Fprintf(w, "      not checked: %s\n", printableLine(note))
		}
	}
}
