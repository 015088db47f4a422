package abi

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unsafe"

	"kubewright.dev/sdk/internal/contract"
)

var guest contract.Guest

// Export makes a guest the one that the host calls. It ends the work that goes into the snapshot.
func Export(exported contract.Guest) {
	guest = exported
	checkSeeding()
	reserveArena(0)
	prepareRuntime()
}

// serve runs one call, and returns the address of its result<T, string>.
func serve(call func() (words, error)) uint32 {
	// The first use of WASI makes its adapter take memory from the arena, which it keeps.
	reseed()
	keepArena()
	value, err := words(nil), errors.New("the module does not call kw.Register in an init function")
	if guest != nil {
		value, err = call()
	}
	if err != nil {
		return append(words{1}, lowerString(printable(err.Error()))...).address()
	}
	// The host checks the bounds of the whole result, whose largest case takes five words.
	return slices.Concat(words{0}, value, make(words, 4)).address()
}

// printable mends a message that quotes bytes, because a string that is not UTF-8 traps.
func printable(message string) string { return strings.ToValidUTF8(message, "\uFFFD") }

// get calls a method whose result comes through memory.
func get[T any](method func(uint32, unsafe.Pointer), handle uint32, lift func(words) T) T {
	defer releaseArena()
	method(handle, resultArea())
	return lift(result[:])
}

//go:wasmexport kubewright:controller/reconciling@1.2.0#describe
func describe(settings, length uint32) uint32 {
	return serve(func() (words, error) {
		call := contract.Call{Host: host{}, Now: time.Now().UTC(), Settings: pair(settings, length).bytes()}
		description, err := guest.Describe(call)
		if err != nil {
			return nil, err
		}
		return words{lowerDescription(description)}, nil
	})
}

//go:wasmexport kubewright:controller/reconciling@1.2.0#reconcile
func reconcile(request uint32) uint32 {
	return serve(func() (words, error) {
		now, settings := time.UnixMilli(requestNow(request)).UTC(), get(requestSettings, request, words.bytes)
		plan, err := guest.Reconcile(contract.Call{Host: host{}, Now: now, Settings: settings}, contract.Request{
			Reconciler:   get(requestReconciler, request, words.string),
			Subject:      get(requestSubject, request, words.key),
			FailedWrites: get(requestFailedWrites, request, words.failedWrites),
		})
		if err != nil {
			return nil, err
		}
		return words{lowerPlan(plan)}, nil
	})
}

func (w words) failedWrites() []contract.FailedWrite {
	return liftList(w, 17, func(w words) contract.FailedWrite {
		return contract.FailedWrite{
			Target:      contract.Ref{Kind: w.kind(), Key: w[4:].key()},
			Subresource: w[9:].optionalString(),
			Code:        int(uint16(w[12])),
			Reason:      w[13:].string(),
			Message:     w[15:].string(),
		}
	})
}

//go:wasmexport kubewright:controller/admitting@1.2.0#admit
func admit(review uint32) uint32 {
	return serve(func() (words, error) {
		verdict, err := judge(review, false)
		if verdict.Denial == nil {
			return words{0}, err
		}
		return append(words{1, uint32(verdict.Denial.Code)}, lowerString(printable(verdict.Denial.Message))...), err
	})
}

//go:wasmexport kubewright:controller/mutating@1.2.0#mutate
func mutate(review uint32) uint32 {
	return serve(func() (words, error) {
		verdict, err := judge(review, true)
		mutation := newMutation()
		if verdict.Denial != nil {
			mutationDeny(mutation, uint32(verdict.Denial.Code), printable(verdict.Denial.Message))
		} else if verdict.After != nil {
			mutationEdit(mutation, text(verdict.Before), text(verdict.After))
		}
		return words{mutation}, err
	})
}

func judge(review uint32, mutating bool) (contract.Verdict, error) {
	now, settings := time.UnixMilli(reviewNow(review)).UTC(), get(reviewSettings, review, words.bytes)
	call := contract.Call{Host: host{}, Now: now, Settings: settings}
	verdict, err := guest.Review(call, get(reviewRequest, review, words.bytes), mutating)
	for _, warning := range verdict.Warnings {
		reviewWarn(review, printable(warning))
	}
	return verdict, err
}

//go:wasmimport kubewright:controller/requests@1.2.0 [method]request.reconciler
func requestReconciler(request uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/requests@1.2.0 [method]request.subject
func requestSubject(request uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/requests@1.2.0 [method]request.now
func requestNow(request uint32) int64

//go:wasmimport kubewright:controller/requests@1.2.0 [method]request.settings
func requestSettings(request uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/requests@1.2.0 [method]request.failed-writes
func requestFailedWrites(request uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/requests@1.2.0 [method]review.request
func reviewRequest(review uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/requests@1.2.0 [method]review.now
func reviewNow(review uint32) int64

//go:wasmimport kubewright:controller/requests@1.2.0 [method]review.settings
func reviewSettings(review uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/requests@1.2.0 [method]review.warn
func reviewWarn(review uint32, message string)
