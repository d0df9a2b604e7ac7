package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lustre-agent/lustre-agent/kmod"
)

func newKmodCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "kmod", Short: "Inspect, verify, pack and sign kernel modules"}
	cmd.AddCommand(newKmodInspectCommand(), newKmodVerifyCommand(), newKmodPackCommand(), newKmodSignCommand())
	return cmd
}

func newKmodInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE...",
		Short: "Show what modules say about themselves",
		Long:  "Show what modules say about themselves. They may be compressed, and for another architecture.\nIf a file cannot be read, the others are still shown and the exit code is 2.",
		Args:  cobra.MinimumNArgs(1),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		modules := []*kmod.Module{}
		var unreadable []error
		for _, file := range files {
			m, err := kmod.Open(file)
			if err != nil {
				unreadable = append(unreadable, err)
				continue
			}
			m.Needs, m.Exports = nil, nil
			modules = append(modules, m)
		}
		var err error
		switch {
		case len(modules) == 0:
		case *format == outputJSON:
			err = printJSON(cmd.OutOrStdout(), modules)
		default:
			err = printModules(cmd.OutOrStdout(), modules)
		}
		if len(unreadable) > 0 {
			return badInput(errors.Join(unreadable...))
		}
		return err
	}
	return cmd
}

func printModules(out io.Writer, modules []*kmod.Module) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, m := range modules {
		if i > 0 {
			fmt.Fprintln(w)
		}
		signed := "no"
		if s := m.Signature; s != nil {
			signed = fmt.Sprintf("by %s, key %s, %s", cmp.Or(s.Signer, "an unnamed signer"), s.Key, s.Hash)
		}
		rows := [][2]string{
			{"file", m.Path}, {"name", m.Name}, {"version", m.Version}, {"srcversion", m.SourceVersion}, {"description", m.Description},
			{"vermagic", m.Vermagic}, {"arch", m.Arch}, {"depends", strings.Join(m.Depends, ", ")}, {"signed", signed},
		}
		for _, p := range m.Parameters {
			text := p.Name
			if p.Type != "" {
				text += " (" + p.Type + ")"
			}
			if p.Description != "" {
				text += ": " + p.Description
			}
			rows = append(rows, [2]string{"parameter", text})
		}
		for _, row := range rows {
			if row[1] != "" {
				fmt.Fprintf(w, "%s\t%s\n", row[0], printableLine(row[1]))
			}
		}
	}
	return w.Flush()
}

// printableLine keeps a file's text from breaking the layout or steering the terminal.
func printableLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || 0x7f <= r && r < 0xa0 }), " ")
}
