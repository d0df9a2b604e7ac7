package lustre

import (
	"os"
	"path"
	"strconv"
	"strings"
)

// writeRank orders the tunables that bound or recompute each other. Lower goes first.
func writeRank(name string) int {
	switch name[strings.LastIndex(name, ".")+1:] {
	case "max_mod_rpcs_in_flight", "max_dirty_mb", "max_read_ahead_per_file_mb":
		return 1
	case "max_read_ahead_whole_mb":
		return 2
	}
	return 0
}

// readsBack is false where the file shows something else than its setting: an automatic lru_size shows the number of locks.
func readsBack(file, value string) bool { return file != "lru_size" || value != "0" }

// valueToRestore returns what to put back in all of a name's files, given what one of them showed.
// An lru_size may have shown a number of locks, and writing that would end the automatic mode.
func valueToRestore(file, shown string) string {
	if file == "lru_size" && shown != "" {
		return "0"
	}
	return shown
}

// trueSetting returns the setting of a file that has just shown a value.
// No file says whether lru_size is automatic. It is if it follows the number of unused locks.
func trueSetting(file, shown string) string {
	if path.Base(file) != "lru_size" {
		return shown
	}
	// On a busy mount the number changes between two reads, so one difference proves nothing.
	for range 16 {
		unused, err := readKernelFile(path.Dir(file) + "/lock_unused_count")
		size, _ := readKernelFile(file)
		if err != nil || size == unused || size != shown {
			return "0"
		}
	}
	return shown
}

// settingIn picks a file's setting out of its text, in the form in which it can be written.
func settingIn(file, text string) string {
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, file+":"); found {
			return strings.TrimSpace(value)
		}
	}
	if _, rest, found := strings.Cut(text, "["); found && strings.HasSuffix(file, "_type") {
		chosen, _, _ := strings.Cut(rest, "]")
		return chosen
	}
	return text
}

// asRead returns how the kernel shows a value after it was written.
func asRead(file, value string) string {
	digits := strings.TrimRight(value, "kKmMgGsSiB")
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return value
	}
	unit := strings.ToUpper(strings.TrimSuffix(strings.TrimSuffix(value[len(digits):], "B"), "i"))
	shift, sized := map[string]uint{"K": 10, "M": 20, "G": 30}[unit]
	switch {
	case file == "lru_max_age" && unit == "S":
		number *= 1000
	case file == "lru_max_age" && unit == "MS":
	case file == "max_pages_per_rpc" && (sized || number >= 1<<20):
		number = number << shift / uint64(os.Getpagesize())
	case strings.HasSuffix(file, "_mb") && sized:
		number = number << shift >> 20
	case unit != "":
		return value
	}
	return strconv.FormatUint(number, 10)
}

func isNumber(text string) bool {
	_, err := strconv.ParseInt(text, 10, 64)
	return err == nil
}
