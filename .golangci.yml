version: "2"

run:
  build-tags: [kubernetes, microvm, mutation, release, sdk, shared, soak]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Closing what was only read, or only borrowed, has nothing to report.
      exclude-functions:
        - golang.org/x/sys/unix.Close
    gosec:
      # Starting programs, opening the paths that a caller names, choosing modes and
      # passing words to the kernel are this program's whole job.
      excludes: [G103, G115, G204, G301, G302, G304, G306, G702, G703]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: (_test\.go$|^test/)
        linters: [gosec]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/hotcell-sandbox/hotcell

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
