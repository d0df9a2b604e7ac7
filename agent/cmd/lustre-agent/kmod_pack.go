package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
	"github.com/lustre-agent/lustre-agent/kmod/pack"
)

// addRegistryFlags gives a command the user's logins, and flags for what else a registry may need.
func addRegistryFlags(cmd *cobra.Command) func() (oci.Client, error) {
	client := oci.Client{UserLogins: true}
	cmd.Flags().StringArrayVar(&client.AuthFiles, "auth-file", nil, "a pull secret's `file`; by default, the logins of docker and podman")
	cmd.Flags().StringArrayVar(&client.CAFiles, "ca-file", nil, "a `file` of more authorities to trust for the registry")
	return func() (oci.Client, error) {
		for _, files := range [][]string{client.AuthFiles, client.CAFiles} {
			for _, file := range files {
				if _, err := os.Stat(file); err != nil {
					return client, badInput(err)
				}
			}
		}
		return client, nil
	}
}

type packCommand struct {
	pack.Options
	dir, image, archive, base string
	registry                  oci.Client
}

type packReport struct {
	Kernels []pack.Tree   `json:"kernels"`
	Images  []packedImage `json:"images"`
}

type packedImage struct {
	// Name is a reference or an archive's file.
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

func newKmodPackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack INPUT... (--to-dir DIR | --to-image IMAGE | --to-archive FILE)",
		Short: "Make a bundle or an image from module trees or packages",
		Long: "Make a bundle or an image of a Lustre client's modules, for every kernel that the inputs have modules for.\n" +
			"An input is a directory, an RPM or Debian package, or a module. Nothing is written unless each set is whole and of one version.",
		Example: "  lustre-agent kmod pack kmod-lustre-client-*.rpm --to-image 'registry.example.com/lustre:2.15-" + oci.KernelPlaceholder + "'",
		Args:    cobra.MinimumNArgs(1),
	}
	var c packCommand
	flags := cmd.Flags()
	flags.StringVar(&c.dir, "to-dir", "", "add the modules to the bundle in this `directory`")
	flags.StringVar(&c.image, "to-image", "", "push this `image`; with "+oci.KernelPlaceholder+" in it, one for each kernel")
	flags.StringVar(&c.archive, "to-archive", "", "write the image to this `file`, as an OCI archive")
	flags.StringVar(&c.base, "base", "", "build on this `image`; KMM needs one with a shell and cp")
	flags.StringArrayVar(&c.Kernels, "kernel", nil, "pack only for this `release`; may be repeated")
	flags.StringVar(&c.Root, "root", "/", "check against the kernels that are installed under this `directory`")
	cmd.MarkFlagsOneRequired("to-dir", "to-image", "to-archive")
	signing, registry, format := addSigningFlags(cmd), addRegistryFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, inputs []string) (err error) {
		c.Inputs = inputs
		if c.registry, err = registry(); err != nil {
			return err
		}
		if cmd.Flags().Changed("key") {
			if c.Signer, err = signing.signer(); err != nil {
				return badInput(err)
			}
		}
		report, err := c.run(cmd.Context())
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if *format == outputJSON {
			return printJSON(out, report)
		}
		for _, tree := range report.Kernels {
			fmt.Fprintf(out, "packed Lustre %s for kernel %s (%s): %d modules\n", printableLine(tree.Version), tree.Kernel, tree.Arch, len(tree.Modules))
			if len(tree.LeftOut) > 0 {
				fmt.Fprintln(out, "  left out: "+printableLine(strings.Join(tree.LeftOut, ", ")))
			}
			for _, note := range tree.Notes {
				fmt.Fprintln(out, "  "+printableLine(note))
			}
		}
		for _, image := range report.Images {
			fmt.Fprintf(out, "wrote %s@%s\n", image.Name, image.Digest)
		}
		return nil
	}
	return cmd
}

func (c *packCommand) run(ctx context.Context) (packReport, error) {
	report := packReport{Images: []packedImage{}}
	if c.dir == "" && c.image == "" && c.archive == "" {
		return report, badInput(errors.New("the destination is empty; give a directory, an image or a file"))
	}
	for _, image := range []string{c.image, c.base} {
		if _, err := oci.ParseReference(image, "0.0"); image != "" && err != nil {
			return report, badInput(err)
		}
	}
	var err error
	if c.dir == "" {
		if c.dir, err = os.MkdirTemp("", "lustre-agent-pack-"); err != nil {
			return report, err
		}
		defer os.RemoveAll(c.dir)
	}
	if report.Kernels, err = pack.Bundle(c.dir, c.Options); errors.As(err, new(*kmod.Problem)) {
		return report, fmt.Errorf("%s: %w", kmod.AsProblem(err).Reason, err)
	} else if err != nil {
		return report, badInput(err)
	}
	if c.archive != "" {
		image, err := c.writeArchive(ctx, report.Kernels)
		if err != nil {
			return report, err
		}
		report.Images = append(report.Images, image)
	}
	if c.image == "" {
		return report, nil
	}
	perImage := len(report.Kernels)
	if strings.Contains(c.image, oci.KernelPlaceholder) {
		perImage = 1
	}
	for trees := report.Kernels; len(trees) > 0; trees = trees[perImage:] {
		image, err := c.push(ctx, trees[:perImage])
		if err != nil {
			return report, err
		}
		report.Images = append(report.Images, image)
	}
	return report, nil
}

func (c *packCommand) content(trees []pack.Tree) (oci.Content, error) {
	content := oci.Content{Dir: c.dir, Arch: trees[0].Arch}
	for _, tree := range trees {
		if content.Kernels = append(content.Kernels, tree.Kernel); tree.Arch != content.Arch {
			return content, badInput(fmt.Errorf("one image cannot be for both %s and %s; put %s in its tag, or choose with --kernel", content.Arch, tree.Arch, oci.KernelPlaceholder))
		}
	}
	if c.base != "" {
		base, err := oci.ParseReference(c.base, trees[0].Kernel)
		if err != nil {
			return content, badInput(err)
		}
		content.Base = &base
	}
	return content, nil
}

func (c *packCommand) push(ctx context.Context, trees []pack.Tree) (packedImage, error) {
	content, err := c.content(trees)
	if err != nil {
		return packedImage{}, err
	}
	ref, err := oci.ParseReference(c.image, trees[0].Kernel)
	if err != nil {
		return packedImage{}, badInput(err)
	}
	digest, err := c.registry.Push(ctx, content, ref)
	return packedImage{ref.Source(), digest}, err
}

func (c *packCommand) writeArchive(ctx context.Context, trees []pack.Tree) (packedImage, error) {
	content, err := c.content(trees)
	if err != nil {
		return packedImage{}, err
	}
	f, err := os.Create(c.archive + ".partial")
	if err != nil {
		return packedImage{}, err
	}
	defer os.Remove(f.Name())
	digest, err := c.registry.WriteArchive(ctx, content, f)
	if err := errors.Join(err, f.Close()); err != nil {
		return packedImage{}, err
	}
	return packedImage{c.archive, digest}, os.Rename(f.Name(), c.archive)
}
