//go:build !unix

package journal

func copyOwner(_, _ string) error { return nil }
