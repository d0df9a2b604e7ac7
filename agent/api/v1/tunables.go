package v1

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxTunables    = 128
	maxSettingName = 256
	maxSettingText = 1024
)

var (
	// Dots become slashes. With no empty part and no slash, a name cannot climb out of the tree that it starts in.
	// The first and last parts take no wildcard, so the checks by name below cannot be passed by one.
	tunableName   = regexp.MustCompile(`^[a-z][\w-]*((\.[\w*?@-]+)*\.[\w-]+)?$`)
	deviceTunable = regexp.MustCompile(`^(llite|lmv|lov|mdc|osc|ldlm\.namespaces)\.[^.]+\.`)

	// These make the kernel run a program, or read or write a path, of the writer's choice.
	reachesHost = regexp.MustCompile(`upcall|^(debug_path|daemon_file|dump_kernel|libcfs_debug_file_path|pcc)$`)
	// These do something each time that they are written, and the agent writes a tunable again when it reads differently.
	isAction = regexp.MustCompile(`^(force_lbug|import|ping|idle_connect|debug_marker|dump_namespaces|dump_page_cache)$`)
)

// CheckTunable refuses an lctl setting that could reach outside Lustre's own trees, or that is an action.
func CheckTunable(name, value string) error {
	leaf := name[strings.LastIndexByte(name, '.')+1:]
	switch {
	case strings.Contains(name, "="):
		return errors.New(`the name holds '='; write it like {"osc.*.max_rpcs_in_flight": "32"}`)
	case len(name) > maxSettingName || !tunableName.MatchString(name):
		return errors.New("this is not an lctl name; write it like osc.*.max_rpcs_in_flight, with no '/', no empty part, and no wildcard in the first or last part")
	case reachesHost.MatchString(leaf):
		return errReachesHost(leaf)
	case isAction.MatchString(leaf):
		return fmt.Errorf("writing %s is an action, not a setting; remove it", leaf)
	case strings.TrimSpace(value) == "":
		return errors.New("the value is empty; give one or remove the name")
	}
	return checkSettingText(value)
}

func errReachesHost(name string) error {
	return fmt.Errorf("%s makes the kernel use a program or path on the host; remove it, and set it on the host if you need it", name)
}

func checkSettingText(value string) error {
	switch {
	case len(value) > maxSettingText:
		return fmt.Errorf("the value is longer than %d bytes; shorten it", maxSettingText)
	case hasInvisible(value):
		return fmt.Errorf("value %q holds a line break or an invisible character; write it on one line", value)
	}
	return nil
}

// IsDeviceTunable reports whether an lctl name belongs to one file system's devices, and not to the whole node.
func IsDeviceTunable(name string) bool { return deviceTunable.MatchString(name) }

func checkTunables(errs *FieldErrors, tunables map[string]string, devicesOnly bool) {
	const field = "spec.tunables"
	if !errs.withinLimit(field, len(tunables), maxTunables) {
		return
	}
	for _, name := range sortedKeys(tunables) {
		err := CheckTunable(name, tunables[name])
		if err == nil && devicesOnly && !IsDeviceTunable(name) {
			err = errors.New("this is not a setting of one file system's devices (llite, lmv, lov, mdc, osc, ldlm.namespaces); " +
				"write it like osc.*.max_rpcs_in_flight, or move it to a LustreClientConfig")
		}
		errs.add(entry(field, name), err)
	}
}

var (
	moduleWord = regexp.MustCompile(`^\w[\w-]*$`)
	// A later word=value is nearly always a second parameter, though the loader would quote it.
	secondParameter = regexp.MustCompile(`\s[\w.-]+=`)
)

// CheckModuleParameter refuses a parameter that would carry another with it, or that the agent sets another way.
// A value that passes is safe between double quotes in a module's arguments.
func CheckModuleParameter(module, name, value string) error {
	// The kernel takes '-' and '_' in a name as the same.
	canonical := strings.ReplaceAll(name, "-", "_")
	switch {
	case len(name) > maxSettingName || !moduleWord.MatchString(name):
		return errors.New(`this is not a parameter's name; write it like {ksocklnd: {credits: "2560"}}`)
	case module == "lnet" && (canonical == "networks" || canonical == "ip2nets" || canonical == "routes"):
		return errors.New("the agent configures LNet itself, so this would have no effect; use spec.lnet, which `lustre-agent import` can write")
	case reachesHost.MatchString(canonical):
		return errReachesHost(name)
	case strings.Contains(value, `"`) || secondParameter.MatchString(value):
		return fmt.Errorf("value %.100q holds a quote or a second parameter; give each parameter as an entry of its own, with no inner quotes", value)
	}
	return checkSettingText(value)
}
