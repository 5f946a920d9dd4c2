//go:build !linux

package journal

func (*Journal) unmapPages() {}
