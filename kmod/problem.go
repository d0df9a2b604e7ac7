package kmod

import (
	"errors"
	"fmt"
)

// Reason is a stable code for why modules cannot be loaded.
type Reason string

// The values of [Reason].
const (
	NoModulesForKernel    Reason = "NoModulesForKernel"
	KernelMismatch        Reason = "KernelMismatch"
	ModuleVersionsMixed   Reason = "ModuleVersionsMixed"
	ModuleDamaged         Reason = "ModuleDamaged"
	SignatureRejected     Reason = "SignatureRejected"
	ModuleLoadingDisabled Reason = "ModuleLoadingDisabled"
	ParameterRejected     Reason = "ParameterRejected"
	// ModuleLoadFailed is a refusal with none of the other causes, such as a module whose own start-up failed.
	ModuleLoadFailed Reason = "ModuleLoadFailed"
)

// Problem says why a module does not load, and what would.
type Problem struct {
	Reason Reason `json:"reason"`
	// Module is empty if the problem is not one module's.
	Module  string `json:"module,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix"`

	cause error
}

func (p *Problem) Error() string { return p.Message + "; " + p.Fix }

// IsAbsence tells a bundle that has nothing for a kernel from one that has something wrong.
func (p *Problem) IsAbsence() bool { return p.Reason == NoModulesForKernel && p.Module == "" }

// Unwrap returns the system's error, if there was one.
func (p *Problem) Unwrap() error { return p.cause }

// AsProblem returns the [*Problem] in err. Any other error is described as one.
func AsProblem(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	return &Problem{Reason: ModuleLoadFailed, Message: err.Error(), Fix: "mend that and try again", cause: err}
}

func damaged(path string, cause error) *Problem {
	return &Problem{
		Reason: ModuleDamaged, Module: NameOf(path), cause: cause,
		Message: fmt.Sprintf("%s: %v", path, cause),
		Fix:     "replace the file with an intact copy",
	}
}
