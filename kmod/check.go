package kmod

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Findings are the things that do not keep a set from loading, or that may yet.
type Findings struct {
	// UnknownParameters, as "module.name", are those that a module lacks. The kernel ignores them silently.
	UnknownParameters []string `json:"unknownParameters"`
	// Unchecked says what only the kernel itself can decide, for want of facts about it.
	Unchecked []string `json:"unchecked"`
}

func (f *Findings) unchecked(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.Unchecked, note) {
		f.Unchecked = append(f.Unchecked, note)
	}
}

// Check predicts whether the kernel would load the modules of a set that are not optional.
// The error is a [*Problem]. It changes nothing and needs no privilege.
func (k *Kernel) Check(set Set) (Findings, error) {
	var found Findings
	if k.Policy.LoadingDisabled {
		return found, loadingDisabled("")
	}
	required := slices.DeleteFunc(slices.Clone(set), func(s Step) bool { return s.Optional })
	for _, step := range required {
		if p := k.checkBuild(step.Module, &found); p != nil {
			return found, p
		}
	}
	if p := checkOneVersion(required); p != nil {
		return found, p
	}
	for _, step := range required {
		if p := k.checkSymbols(step.Module, required, &found); p != nil {
			return found, p
		}
	}
	for _, step := range required {
		if p := k.checkSignature(step.Module, &found); p != nil {
			return found, p
		}
		unknown, p := step.checkSettings()
		if p != nil {
			return found, p
		}
		found.UnknownParameters = append(found.UnknownParameters, unknown...)
	}
	return found, nil
}

func loadingDisabled(module string) *Problem {
	return &Problem{
		Reason: ModuleLoadingDisabled, Module: module, Message: "kernel.modules_disabled is 1, so the kernel loads no module until it reboots",
		Fix: "load the modules before that sysctl is set, or reboot without it",
	}
}

func (k *Kernel) mismatch(m *Module, format string, args ...any) *Problem {
	subject := m.Name
	if m.Kernel() != k.Release {
		subject += " was built for kernel " + m.Kernel() + " and"
	}
	return &Problem{
		Reason: KernelMismatch, Module: m.Name,
		Message: fmt.Sprintf("%s does not fit kernel %s: %s", subject, k.Release, fmt.Sprintf(format, args...)),
		Fix:     "supply modules that were built for kernel " + k.Release,
	}
}

// checkBuild is the kernel's check of vermagic, which passes over the release if there are symbol versions.
func (k *Kernel) checkBuild(m *Module, found *Findings) *Problem {
	options := func(m *Module) string { return strings.TrimSpace(strings.TrimPrefix(m.Vermagic, m.Kernel())) }
	switch {
	case k.Arch != "" && m.Arch != k.Arch:
		return k.mismatch(m, "it is for %s, not %s", m.Arch, k.Arch)
	case k.sample != nil && options(m) != options(k.sample):
		return k.mismatch(m, "it needs a kernel with %q, not %q", options(m), options(k.sample))
	case m.Kernel() == k.Release:
		return nil
	case m.Needs == nil:
		return k.mismatch(m, "without symbol versions it fits no other release")
	case k.sample == nil && k.symvers() == nil:
		p := k.mismatch(m, "nothing shows that the two have the same symbol versions")
		p.Fix += ", or that kernel's symvers file"
		return p
	case k.sample == nil:
		found.unchecked("the build options of kernel %s, as none of its own modules is at hand", k.Release)
	}
	return nil
}

func checkOneVersion(set Set) *Problem {
	versions := map[string]string{}
	for _, step := range set {
		versions[step.Name] = step.Version
	}
	_, p := oneVersion(versions)
	return p
}

func (k *Kernel) checkSymbols(m *Module, set Set, found *Findings) *Problem {
	var providers []*Module
	complete := true
	for _, name := range m.Depends {
		if step := set.Find(name); step != nil {
			providers = append(providers, step.Module)
		} else {
			complete = false
		}
	}
	var own kernelSymbols
	foreign := m.Kernel() != k.Release
	if foreign || k.Thorough {
		if own = k.symvers(); own == nil {
			own, complete = k.gathered(), false
		}
	}
	var differ, absent []string
	unknown := false
	for _, name := range slices.Sorted(maps.Keys(m.Needs)) {
		differs := func(theirs uint32) bool { return theirs != 0 && theirs != m.Needs[name] }
		provider := slices.IndexFunc(providers, func(p *Module) bool { _, ok := p.Exports[name]; return ok })
		switch symbol, known := own[name]; {
		case provider >= 0:
			if differs(providers[provider].Exports[name]) {
				differ = append(differ, name)
			}
		case !known && own != nil && complete:
			absent = append(absent, name)
		case !known:
			unknown = true
		case k.running && slices.Contains(m.Depends, symbol.module) && set.Find(symbol.module) == nil:
			// The module that exports it was loaded from elsewhere, so the kernel's list does not describe it.
			unknown = true
		case differs(symbol.crc):
			differ = append(differ, name)
		}
		if why := own[name].outOfReach(m); foreign && why != "" && (provider < 0 || providers[provider].InTree) {
			return k.mismatch(m, "symbol %s %s", name, why)
		}
	}
	if len(differ) > 0 {
		return k.disagreement(m, providers, differ)
	}
	if len(absent) > 0 {
		if !foreign && slices.ContainsFunc(providers, func(p *Module) bool { return IsLustre(p.Name) }) {
			return mixed(m.Name, fmt.Sprintf("%s needs %s, which neither the kernel nor %s exports", m.Name, someOf(absent), strings.Join(m.Depends, ", ")))
		}
		return k.mismatch(m, "the kernel lacks %s", someOf(absent))
	}
	if unknown && foreign {
		found.unchecked("some symbol versions of the modules built for %s, as kernel %s has no symvers file here", m.Kernel(), k.Release)
	}
	return nil
}

// disagreement blames Lustre's own modules only if none of the symbols that differ is the kernel's.
func (k *Kernel) disagreement(m *Module, providers []*Module, differ []string) *Problem {
	owners := map[string]bool{}
	for _, name := range differ {
		i := slices.IndexFunc(providers, func(p *Module) bool { _, ok := p.Exports[name]; return ok && IsLustre(p.Name) })
		if i < 0 {
			return k.mismatch(m, "the versions of %s differ", someOf(differ))
		}
		owners[providers[i].Name] = true
	}
	return mixed(m.Name, fmt.Sprintf("%s and %s come from different builds: they disagree about %s",
		m.Name, strings.Join(slices.Sorted(maps.Keys(owners)), ", "), someOf(differ)))
}

func mixed(module, message string) *Problem {
	return &Problem{Reason: ModuleVersionsMixed, Module: module, Message: message, Fix: "take all of the modules from one build of Lustre"}
}

// someOf names the first few symbols.
func someOf(symbols []string) string {
	const shown = 3
	switch {
	case len(symbols) == 1:
		return "symbol " + symbols[0]
	case len(symbols) <= shown:
		return "symbols " + strings.Join(symbols, ", ")
	}
	return fmt.Sprintf("symbols %s and %d more", strings.Join(symbols[:shown], ", "), len(symbols)-shown)
}

const signFix = `sign the modules ("lustre-agent kmod sign") with a key that is enrolled in the kernel`

func (k *Kernel) checkSignature(m *Module, found *Findings) *Problem {
	fault := "is not signed"
	if s := m.Signature; s != nil {
		for _, cert := range k.Certificates {
			if !s.names(cert) {
				continue
			}
			if ok, err := signedBy(m.Path, cert); err != nil {
				return damaged(m.Path, err)
			} else if !ok { // The kernel refuses this whatever its policy.
				return &Problem{Reason: SignatureRejected, Module: m.Name, Message: m.Name + " has changed since it was signed", Fix: "sign it again, after any stripping"}
			}
			return nil
		}
		if k.sample != nil && k.sample.Signature != nil && k.sample.Signature.Key == s.Key && k.sample.Signature.Signer == s.Signer {
			return nil
		}
		if len(k.Certificates) == 0 {
			if k.Policy.SignatureEnforced || k.Policy.Lockdown {
				found.unchecked("whether the kernel trusts the key of %q, as no certificate was given", s.Signer)
			}
			return nil
		}
		fault = fmt.Sprintf("is signed by %q (key %s), which the kernel does not trust", s.Signer, s.Key)
	}
	switch {
	case k.Policy.SignatureEnforced:
		return &Problem{Reason: SignatureRejected, Module: m.Name, Message: fmt.Sprintf("%s %s, and module.sig_enforce is on", m.Name, fault), Fix: signFix}
	case k.Policy.Lockdown:
		return &Problem{Reason: ModuleLoadingDisabled, Module: m.Name, Message: fmt.Sprintf("%s %s, and kernel lockdown forbids such modules", m.Name, fault), Fix: signFix + ", or boot without lockdown"}
	}
	return nil
}
