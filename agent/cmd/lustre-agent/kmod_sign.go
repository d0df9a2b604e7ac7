package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/pack"
)

type signingFlags struct{ key, certificate, hash string }

func addSigningFlags(cmd *cobra.Command) *signingFlags {
	f := &signingFlags{}
	cmd.Flags().StringVar(&f.key, "key", "", "sign with the private key in this `file` (PEM or DER)")
	cmd.Flags().StringVar(&f.certificate, "certificate", "", "the `file` with that key's certificate (PEM or DER)")
	cmd.Flags().StringVar(&f.hash, "hash", "sha256", "sha256, sha384 or sha512")
	cmd.MarkFlagsRequiredTogether("key", "certificate")
	return f
}

func (f *signingFlags) signer() (*kmod.Signer, error) {
	key, err := kmod.ReadKey(f.key)
	if err != nil {
		return nil, fmt.Errorf("--key: %w", err)
	}
	certs, err := kmod.ReadCertificates(f.certificate)
	if err != nil {
		return nil, fmt.Errorf("--certificate: %w", err)
	}
	return kmod.NewSigner(key, certs[0], f.hash)
}

func newKmodSignCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sign --key FILE --certificate FILE PATH...",
		Short: "Sign modules in place",
		Long: "Sign modules in place, replacing any signature that they have. A directory or a bundle stands for the modules in it,\n" +
			"but for those that the kernel's maker signed. No file changes unless all can be signed.",
		Args: cobra.MinimumNArgs(1),
	}
	flags, format := addSigningFlags(cmd), addOutputFlag(cmd)
	cmd.MarkFlagsOneRequired("key")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		signer, err := flags.signer()
		if err != nil {
			return badInput(err)
		}
		files, err := pack.Sign(paths, signer)
		if err != nil {
			return badInput(err)
		}
		if *format == outputJSON {
			return printJSON(cmd.OutOrStdout(), map[string][]string{"signed": files})
		}
		for _, file := range files {
			fmt.Fprintln(cmd.OutOrStdout(), "signed", file)
		}
		return nil
	}
	return cmd
}
