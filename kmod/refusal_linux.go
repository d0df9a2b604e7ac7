package kmod

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// complaints picks the lines of the log that bear on a module's refusal.
func complaints(module string, log []string) []string {
	return slices.DeleteFunc(slices.Clone(log), func(line string) bool {
		if strings.Contains(line, "taint") || strings.Contains(line, "unknown parameter") {
			return true
		}
		return !slices.ContainsFunc([]string{module + ": ", "LustreError", "LNetError", "Lockdown: ", "Loading of ", "Module " + module + " ", "Invalid ELF", "module " + module + ":"},
			func(prefix string) bool { return strings.HasPrefix(line, prefix) })
	})
}

// explain names the cause of a refusal. EINVAL alone could be a parameter, a symbol or the module's own start-up.
func explain(step Step, err error, log []string, policy Policy) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	said := complaints(step.Name, log)
	says := func(text string) bool {
		return slices.ContainsFunc(said, func(line string) bool { return strings.Contains(line, text) })
	}
	p := &Problem{Module: step.Name, cause: err, Message: fmt.Sprintf("the kernel refused %s: %v", step.Name, err)}
	release := kernelValue("/", "proc/sys/kernel/osrelease")
	symbols := says("disagrees about version") || says("Unknown symbol")
	switch {
	case says("for parameter"):
		p.Reason, p.Fix = ParameterRejected, "correct that parameter"
	case errors.Is(err, unix.EKEYREJECTED), errors.Is(err, unix.ENOKEY), errors.Is(err, unix.EKEYEXPIRED), errors.Is(err, unix.EKEYREVOKED):
		p.Reason, p.Fix = SignatureRejected, signFix
	case errors.Is(err, unix.EPERM) && policy.LoadingDisabled:
		return loadingDisabled(step.Name)
	case errors.Is(err, unix.EPERM) && (says("Lockdown") || policy.Lockdown):
		p.Message += ", as kernel lockdown forbids modules without a trusted signature"
		p.Reason, p.Fix = ModuleLoadingDisabled, signFix+", or boot without lockdown"
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.ENOSYS):
		p.Reason, p.Fix = ModuleLoadingDisabled, "run as root with CAP_SYS_MODULE (a privileged pod), on a kernel that may load modules"
	case errors.Is(err, unix.EACCES):
		p.Message += ", which is a security policy's answer and not the signature's"
		p.Reason, p.Fix = ModuleLoadingDisabled, "look for a module_load denial in the audit log; under SELinux, label the files modules_object_t or container_file_t"
	case symbols && !says("module_layout") && slices.ContainsFunc(step.Depends, IsLustre):
		// The modules below it fit this kernel, so it is most likely they that it disagrees with.
		p.Reason, p.Fix = ModuleVersionsMixed, "take all of the modules from one build of Lustre for kernel "+release
	case symbols || says("version magic") || says("this_module"):
		p.Reason, p.Fix = KernelMismatch, "supply modules that were built for kernel "+release
	case errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.EBADMSG):
		p.Reason, p.Fix = ModuleDamaged, "replace the file with an intact copy that was built for kernel "+release
	case (errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ERANGE)) && len(step.Settings) > 0:
		p.Message += fmt.Sprintf(", given %s", step.Settings)
		p.Reason, p.Fix = ParameterRejected, "check those values, which the module judges as it starts; if they are right, read the kernel's log"
	default:
		p.Reason, p.Fix = ModuleLoadFailed, "read the kernel's log for the module's own account"
	}
	if len(said) > 0 {
		p.Message += fmt.Sprintf(" (it logged %q)", strings.Join(said[:min(len(said), 2)], "; "))
	}
	return p
}
