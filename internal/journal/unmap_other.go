//go:build !linux

package journal

import bolt "go.etcd.io/bbolt"

func unmapPages(*bolt.Tx) {}
