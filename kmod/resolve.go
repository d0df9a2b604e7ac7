package kmod

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// Step is one module of a set, with what is needed to load it.
type Step struct {
	*Module
	// After names the steps that go first if they can: its soft dependencies.
	After []string `json:"after,omitempty"`
	// Optional means that the set works without it.
	Optional bool `json:"optional,omitempty"`
	// Settings are the values of its parameters.
	Settings Settings `json:"settings,omitempty"`
}

// Set is a list of modules in an order in which they can be loaded.
type Set []Step

// Find returns the step of the named module, or nil.
func (s Set) Find(name string) *Step {
	for i := range s {
		if s[i].Name == name {
			return &s[i]
		}
	}
	return nil
}

// Names returns the modules' names, in order.
func (s Set) Names() []string {
	names := make([]string, len(s))
	for i, step := range s {
		names[i] = step.Name
	}
	return names
}

// Resolve returns the named modules and all that they depend on, each from the first tree that has it.
// Modules that are built into the kernel are left out. config may be nil. The error is a [*Problem].
func Resolve(names []string, config *Config, trees ...*Tree) (Set, error) {
	r := newResolver(config, trees)
	return r.resolve(names)
}

type resolver struct {
	config *Config
	trees  []*Tree
	// pinned reports the modules that only the first tree may supply.
	pinned func(name string) bool
	// absent, if set, is told of a module that no tree has, which is then taken to be the kernel's.
	absent func(name string)
	// supplied, if set, reports whether the kernel already has a module, in place of the given file or of none.
	supplied func(name string, file *Module) bool
	// signers, if there are any, must have signed the first tree's modules. vouched are those that were found so.
	signers []*x509.Certificate
	vouched map[string]bool
	read    map[string]*Module
}

func newResolver(config *Config, trees []*Tree) *resolver {
	if config == nil {
		config = &Config{}
	}
	return &resolver{config: config, trees: trees, read: map[string]*Module{}, pinned: func(string) bool { return false }}
}

// walk is the state of one call of resolve.
type walk struct {
	*resolver
	set      Set
	visiting map[string]bool
}

func (r *resolver) resolve(names []string) (Set, error) {
	w := &walk{resolver: r, visiting: map[string]bool{}}
	for _, name := range names {
		if err := w.visit(canonical(name), ""); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		w.require(canonical(name))
	}
	return w.set, nil
}

var errCycle = errors.New("depends on itself")

func (w *walk) visit(name, neededBy string) error {
	if w.set.Find(name) != nil {
		return nil
	}
	m, err := w.open(name, neededBy)
	if m == nil {
		return err
	}
	if w.visiting[name] {
		return damaged(m.Path, errCycle)
	}
	w.visiting[name] = true
	defer delete(w.visiting, name)
	for _, dependency := range m.Depends {
		if err := w.visit(dependency, name); err != nil {
			return err
		}
	}
	soft, configured := w.config.softDepends[name]
	if !configured {
		soft = m.SoftDepends
	}
	after := w.visitOptional(soft.Pre)
	w.set = append(w.set, Step{Module: m, After: after, Optional: true, Settings: w.config.Settings(name)})
	for _, later := range w.visitOptional(soft.Post) {
		if i := slices.Index(w.set.Names(), later); i > slices.Index(w.set.Names(), name) {
			w.set[i].After = append(w.set[i].After, name)
		}
	}
	return nil
}

// visitOptional adds those of the modules or aliases that can be had, and returns their names.
func (w *walk) visitOptional(wanted []string) (added []string) {
	for _, alias := range wanted {
		names := []string{alias}
		if !slices.ContainsFunc(w.trees, func(t *Tree) bool { return t.Has(alias) }) {
			names = nil
			for _, t := range w.trees {
				names = append(names, t.aliased(alias)...)
			}
		}
		for _, name := range names {
			if w.config.whyUnwanted(name) != "" {
				continue
			}
			before := len(w.set)
			if w.visit(name, "") != nil {
				w.set = w.set[:before]
			} else if w.set.Find(name) != nil {
				added = append(added, name)
			}
		}
	}
	return added
}

func (w *walk) require(name string) {
	if step := w.set.Find(name); step != nil && step.Optional {
		step.Optional = false
		for _, dependency := range step.Depends {
			w.require(dependency)
		}
	}
}

// open returns nil and no error for a module that is built in, or was loaded from elsewhere.
func (r *resolver) open(name, neededBy string) (*Module, error) {
	m, err := r.find(name, neededBy)
	if r.supplied != nil && !r.pinned(name) && r.supplied(name, m) {
		return nil, nil
	}
	return m, err
}

func (r *resolver) find(name, neededBy string) (*Module, error) {
	if m := r.read[name]; m != nil {
		return m, nil
	}
	trees := r.trees
	if r.pinned(name) {
		trees = trees[:1]
	}
	for _, t := range trees {
		if t.Has(name) {
			m, err := t.Open(name)
			r.read[name] = m
			return m, err
		}
	}
	if slices.ContainsFunc(trees, func(t *Tree) bool { return t.builtin()[name] }) {
		return nil, nil
	}
	if r.absent != nil && !r.pinned(name) {
		r.absent(name)
		return nil, nil
	}
	p := &Problem{Reason: NoModulesForKernel, Module: name, Message: "no " + name + " module", Fix: "install the whole set of modules"}
	for i, t := range trees {
		p.Message += []string{" in ", " or "}[min(i, 1)] + t.dir
	}
	if neededBy != "" {
		p.Message += fmt.Sprintf(", and %s needs it", neededBy)
		if !r.pinned(name) {
			p.Fix = "install the kernel's package that holds " + name
		}
	}
	return nil, p
}
