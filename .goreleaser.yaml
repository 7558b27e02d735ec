# `goreleaser release --snapshot --clean` builds everything into dist/. See docs/install.md.
version: 2
project_name: hotcell

before:
  hooks:
    - rm -rf build
    - env CGO_ENABLED=0 go run -ldflags=-s ./deploy/manual build {{ .CommitTimestamp }}

builds:
  - main: ./cmd/hotcell
    # Static, since the binary is also the agent inside other images.
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags:
      - -trimpath
    ldflags:
      - -s
      - -X {{ .ModulePath }}/internal/release.version=v{{ .Version }}
      - -X {{ .ModulePath }}/internal/release.commit={{ .FullCommit }}
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - { goos: windows, formats: [zip] }
    files:
      - LICENSE
      - README.md
      - { src: build/completions, dst: completions }
      - { src: build/man, dst: man }

checksum:
  name_template: checksums.txt

nfpms:
  - formats: [deb, rpm]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The hotcell project
    license: Apache-2.0
    section: admin
    description: |-
      Sandboxes for code that nobody vouches for
      hotcell runs a command under a contract that says what may enter the sandbox,
      what may leave it and what it may consume. Its server speaks E2B's API and MCP.
    mtime: "{{ .CommitDate }}"
    # Whatever the umask of the checkout, only root may write what is installed.
    umask: 0o022
    recommends: [ca-certificates]
    suggests: [git]
    # For useradd, and for the kill that reloads the service.
    overrides:
      deb: { dependencies: [passwd, procps], suggests: [git, uidmap] }
      rpm: { dependencies: [shadow-utils, /bin/kill] }
    rpm: { buildhost: hotcell }
    scripts:
      postinstall: deploy/package/postinstall
      preremove: deploy/package/preremove
      postremove: deploy/package/postremove
    contents:
      - { dst: /etc/hotcell, type: dir }
      - { src: deploy/package/hotcell.toml, dst: /etc/hotcell/hotcell.toml, type: config|noreplace }
      - { src: deploy/systemd/hotcell.service, dst: /usr/lib/systemd/system/hotcell.service }
      - { dst: /usr/share/hotcell, type: dir }
      - { src: deploy/systemd/subordinate-ids.conf, dst: /usr/share/hotcell/subordinate-ids.conf }
      - { src: deploy/apparmor-profile, dst: /usr/share/hotcell/apparmor-profile }
      - { src: build/man/*, dst: /usr/share/man/man1/ }
      - { src: build/completions/hotcell, dst: /usr/share/bash-completion/completions/hotcell }
      - { src: build/completions/hotcell.fish, dst: /usr/share/fish/vendor_completions.d/hotcell.fish }
      - { src: build/completions/_hotcell, dst: /usr/share/zsh/vendor-completions/_hotcell, packager: deb }
      - { src: build/completions/_hotcell, dst: /usr/share/zsh/site-functions/_hotcell, packager: rpm }
      - { dst: /usr/share/doc/hotcell, type: dir }
      - { src: README.md, dst: /usr/share/doc/hotcell/README.md }
      - { src: SECURITY.md, dst: /usr/share/doc/hotcell/SECURITY.md }
      - { src: docs, dst: /usr/share/doc/hotcell/docs, type: tree }
      - { src: LICENSE, dst: /usr/share/doc/hotcell/copyright, packager: deb }
      - { dst: /usr/share/licenses/hotcell, type: dir, packager: rpm }
      - { src: LICENSE, dst: /usr/share/licenses/hotcell/LICENSE, type: license, packager: rpm }

# Nothing is published.
release:
  disable: true
changelog:
  disable: true
