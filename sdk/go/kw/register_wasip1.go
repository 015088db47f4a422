package kw

import (
	"kubewright.dev/sdk/internal/abi"
	_ "kubewright.dev/sdk/internal/args"
)

func export(module Module) {
	warmUp(module)
	// Each call has its own copy of the snapshot, so one copy of the defaults serves them all.
	defaults, err := module.copyDefaults()
	abi.Export(guest{module, func() (any, error) { return defaults, err }})
}
