package kmod

import (
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// within returns where this process finds a path that lies under root.
func within(root string, elem ...string) (string, error) {
	path := filepath.Join(elem...)
	if root == "" || root == "/" {
		return path, nil
	}
	return securejoin.SecureJoin(filepath.Clean(root), path)
}

func readWithin(root string, elem ...string) (string, error) {
	path, err := within(root, elem...)
	if err != nil {
		return "", err
	}
	return readText(path)
}

func listWithin(root string, elem ...string) ([]os.DirEntry, error) {
	path, err := within(root, elem...)
	if err != nil {
		return nil, err
	}
	return os.ReadDir(path)
}

func isDirWithin(root string, elem ...string) bool {
	path, err := within(root, elem...)
	if err != nil {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// kernelValue reads a small file of /proc or /sys, where no links lead out of root. It is empty if there is none.
func kernelValue(root string, elem ...string) string {
	data, _ := os.ReadFile(filepath.Join("/", root, filepath.Join(elem...)))
	return strings.TrimSpace(string(data))
}
