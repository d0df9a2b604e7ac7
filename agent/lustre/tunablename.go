package lustre

import (
	"os"
	"path"
	"slices"
	"strings"
)

// PerMount reports whether a tunable belongs to a mount's devices, and not to the whole node.
func PerMount(name string) bool {
	for _, prefix := range []string{"osc.", "mdc.", "mgc.", "llite.", "lov.", "lmv.", "ldlm.namespaces."} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// goClasses respells the shell's character classes, which lctl takes, for [path.Match].
var goClasses = strings.NewReplacer("[!-", `[^\-`, "[^-", `[^\-`, "[!", "[^", "[-", `[\-`, "-]", `\-]`)

// keyOf returns a file's key in [TunedFiles].
func (t tree) keyOf(m Mount, file string) string {
	for _, root := range t.roots {
		file = strings.TrimPrefix(file, root+"/")
	}
	return strings.Replace(strings.TrimPrefix(file, "lustre/"), "-"+m.Instance.ID+"/", "/", 1)
}

// find returns the files that a name of lctl's stands for, on this mount's devices only.
// It walks real directories and follows no link, so no name leads outside Lustre's trees.
func (t tree) find(m Mount, name string) []string {
	var files []string
	for _, root := range t.roots {
		for _, top := range []string{"/lustre", "/lnet"} {
			files = append(files, match(root+top, strings.Split(goClasses.Replace(name), "."))...)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool {
		if m.Instance.ID == "" {
			return slices.ContainsFunc(t.roots, func(root string) bool {
				below, found := strings.CutPrefix(file, root+"/lustre/")
				return found && PerMount(strings.ReplaceAll(below, "/", "."))
			})
		}
		return !strings.Contains(file, "-"+m.Instance.ID+"/") && !strings.Contains(file, "/MGC"+m.MGS+"/")
	})
}

func match(dir string, parts []string) []string {
	var files []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// A directory's own name may hold dots, as MGC10.0.0.1@tcp does.
		for taken := 1; taken <= min(len(parts), strings.Count(entry.Name(), ".")+1); taken++ {
			if ok, _ := path.Match(strings.Join(parts[:taken], "."), entry.Name()); !ok {
				continue
			}
			if rest := parts[taken:]; len(rest) == 0 && entry.Type().IsRegular() {
				files = append(files, dir+"/"+entry.Name())
			} else if len(rest) > 0 && entry.IsDir() {
				files = append(files, match(dir+"/"+entry.Name(), rest)...)
			}
		}
	}
	return files
}
