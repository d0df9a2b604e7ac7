package lab

// Cached returns the directory of this name in the lab's cache, and calls build to fill it if it is not there.
// Put a digest of the inputs in the name.
func Cached(name string, build func(dir string) error) (string, error) { return cached(name, build) }
