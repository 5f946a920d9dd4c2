# Release archives. See docs/releasing.md.
version: 2
project_name: sideclaw

builds:
  - main: ./cmd/sideclaw
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    flags: [-trimpath]
    # gRPC's debug pages use templates, which keep the linker from dropping unused methods.
    tags: [grpcnotrace]
    ldflags: ["-s -w -X github.com/sideclaw/sideclaw/internal/version.stamp={{.Version}}"]
    mod_timestamp: "{{.CommitTimestamp}}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    wrap_in_directory: true
    files: ["*.md", docs, deploy/alerts.yaml, deploy/kubernetes]

checksum:
  name_template: checksums.txt

# The archives are left in dist/, and uploaded nowhere.
release:
  disable: true
changelog:
  disable: true
