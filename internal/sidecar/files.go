package sidecar

import (
	"errors"
	"os"
	"path/filepath"
)

// writePrivate saves one line in a file that only its owner can read, whatever the mode of the file
// that it replaces. It renames the file into place, so that no reader sees half of it.
func writePrivate(dir, name, line string) error {
	temp, err := os.CreateTemp(dir, "."+name+"-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_, err = temp.WriteString(line + "\n")
	err = errors.Join(err, temp.Close())
	if err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(dir, name))
}
