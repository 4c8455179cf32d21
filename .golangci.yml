version: "2"
run:
  build-tags: [docker, kube]
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, nolintlint, unconvert, usestdlibvars, wastedassign]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
formatters:
  enable: [gofmt]
  exclusions:
    paths: [node_modules]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
