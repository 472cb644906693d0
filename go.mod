module github.com/purecuda/purecuda

go 1.25.0

require (
	github.com/ebitengine/purego v0.11.3
	github.com/google/pprof v0.0.0-20251114195745-4902fdda35c8
	github.com/ianlancetaylor/demangle v0.0.0-20260724033716-83e58baca724
	github.com/spf13/cobra v1.10.2
	github.com/stretchr/testify v1.12.1
	golang.org/x/sys v0.47.0
)

require (
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/spf13/pflag v1.0.9 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
)

tool github.com/purecuda/purecuda/cmd/purecuda
