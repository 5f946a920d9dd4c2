// Package shipping tests what is shipped around the binary: the image, the
// Kubernetes manifests, the alert rules, the example clients and the release
// archives. Its tests need Linux, the build tag e2e, and the programs that
// docs/releasing.md lists.
package shipping
