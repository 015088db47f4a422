package abi

import (
	"unsafe"

	"kubewright.dev/sdk/internal/contract"
)

type host struct{}

func (host) Get(query contract.Query) ([]byte, error) {
	return read(query, queryGet, func(found words) []byte {
		if found.tag() == 0 {
			return nil
		}
		return found[1:].bytes()
	})
}

func (host) List(query contract.Query) ([]byte, error) { return read(query, queryList, words.bytes) }

func (host) CountValues(query contract.Query) ([]byte, error) {
	count := func(query uint32, result unsafe.Pointer) { queryCountValues(query, false, 0, 0, result) }
	return read(query, count, words.bytes)
}

func (host) HoldWatch(query contract.Query) error {
	_, err := read(query, queryHoldWatch, func(words) []byte { return nil })
	return err
}

func (host) Discover(group, kind string) ([]contract.ServedKind, error) {
	discover(true, group, kind, resultArea())
	return answer(func(list words) []contract.ServedKind {
		return liftList(list, 9, func(w words) contract.ServedKind {
			served := contract.ServedKind{Kind: w.kind(), Plural: w[4:].string(), Namespaced: w[6:].tag() != 0}
			served.Subresources = liftList(w[7:], 2, words.string)
			return served
		})
	})
}

func (host) HostNamespace() string {
	defer releaseArena()
	hostNamespace(resultArea())
	return words(result[:]).optionalString()
}

func (host) TakeTurn() { takeTurn() }

func read(query contract.Query, run func(uint32, unsafe.Pointer), lift func(words) []byte) ([]byte, error) {
	handle := lowerQuery(query)
	run(handle, resultArea())
	dropQuery(handle)
	lent = lent[:0]
	return answer(lift)
}

// answer reads a result<T, read-error>.
func answer[T any](lift func(words) T) (value T, err error) {
	defer releaseArena()
	w := words(result[:])
	if w.tag() != 0 {
		return value, &contract.ReadError{Cause: contract.Cause(w[1:].tag()), Message: w[2:].string()}
	}
	return lift(w[1:]), nil
}

func lowerQuery(query contract.Query) (handle uint32) {
	if query.NotesOf != "" {
		handle = queryNotes(query.NotesOf)
	} else {
		handle = newQuery(query.Kind.APIVersion, query.Kind.Kind)
	}
	if query.Namespace != "" {
		queryInNamespace(handle, query.Namespace)
	}
	if query.Namespaces != nil {
		address, length := lowerStrings(query.Namespaces)
		queryInNamespaces(handle, address, length)
	}
	if query.Name != nil {
		queryNamed(handle, *query.Name)
	}
	if query.Selector != nil {
		address, length := lowerSelector(query.Selector)
		queryMatching(handle, address, length)
	}
	for _, field := range query.Fields {
		address, length := lowerStrings(field.Path)
		queryWhereField(handle, address, length, field.Value)
	}
	if query.Projection != nil {
		address, length := lowerPaths(query.Projection)
		queryProject(handle, address, length)
	}
	switch query.Consistency {
	case contract.IgnoringOwnWrites:
		queryIgnoreOwnWrites(handle)
	case contract.Untracked, contract.Live:
		queryWithConsistency(handle, uint32(query.Consistency))
	}
	if query.Account != nil {
		queryAsAccount(handle, query.Account.Namespace, query.Account.Name)
	}
	return handle
}

//go:wasmimport kubewright:controller/cluster@1.2.0 [constructor]query
func newQuery(apiVersion, kind string) uint32

//go:wasmimport kubewright:controller/cluster@1.2.0 [static]query.notes
func queryNotes(reconciler string) uint32

//go:wasmimport kubewright:controller/cluster@1.2.0 [resource-drop]query
func dropQuery(query uint32)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.in-namespace
func queryInNamespace(query uint32, namespace string)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.in-namespaces
func queryInNamespaces(query, namespaces, length uint32)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.named
func queryNamed(query uint32, name string)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.matching
func queryMatching(query, selector, length uint32)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.where-field
func queryWhereField(query, path, length uint32, value string)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.project
func queryProject(query, paths, length uint32)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.with-consistency
func queryWithConsistency(query, consistency uint32)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.ignore-own-writes
func queryIgnoreOwnWrites(query uint32)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.as-account
func queryAsAccount(query uint32, namespace, name string)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.get
func queryGet(query uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.list
func queryList(query uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.count-values
func queryCountValues(query uint32, hasAmong bool, among, length uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/cluster@1.2.0 [method]query.hold-watch
func queryHoldWatch(query uint32, result unsafe.Pointer)

//go:wasmimport kubewright:controller/cluster@1.2.0 discover
func discover(hasGroup bool, group, kind string, result unsafe.Pointer)

//go:wasmimport kubewright:controller/cluster@1.2.0 host-namespace
func hostNamespace(result unsafe.Pointer)

//go:wasmimport kubewright:controller/cluster@1.2.0 take-turn
func takeTurn()
