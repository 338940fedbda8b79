version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [referer]
    depguard:
      # Imports point one way: service, then components, then batching, engine, topology, tuple and option.
      rules:
        foundation:
          files: ["**/tuple/*.go", "**/option/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/downspout-go/downspout, desc: tuple and option stand on nothing but three small helpers}]
          allow:
            - github.com/downspout-go/downspout/internal/optionspec
            - github.com/downspout-go/downspout/internal/short
            - github.com/downspout-go/downspout/internal/suggest
        topology:
          files: ["**/topology/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/downspout-go/downspout, desc: topology stands on tuple and option}]
          allow:
            - github.com/downspout-go/downspout/tuple
            - github.com/downspout-go/downspout/option
            - github.com/downspout-go/downspout/internal/
        engine:
          files: ["**/engine/*.go", "**/batching/*.go", "!$test"]
          deny:
            - {pkg: github.com/downspout-go/downspout/spouts, desc: the engine and batching know no component}
            - {pkg: github.com/downspout-go/downspout/bolts, desc: the engine and batching know no component}
            - {pkg: github.com/downspout-go/downspout/sinks, desc: the engine and batching know no component}
            - {pkg: github.com/downspout-go/downspout/service, desc: service stands on the engine}
        components:
          files: ["**/spouts/**/*.go", "**/bolts/**/*.go", "**/sinks/**/*.go", "**/drpc/*.go", "**/batching/*.go", "!$test"]
          deny:
            - {pkg: github.com/downspout-go/downspout/engine, desc: components use only what a user's own could}
            - {pkg: github.com/downspout-go/downspout/service, desc: service stands on the components}
            - {pkg: github.com/downspout-go/downspout/internal/dev, desc: it would be linked into downspout}
