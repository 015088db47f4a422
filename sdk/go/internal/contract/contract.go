// Package contract is kubewright.wit as plain Go data. The SDK speaks it to the host through package abi, and to the
// fake cluster of native tests.
package contract

import "time"

// Kind is a kind of object, as a manifest spells it.
type Kind struct{ APIVersion, Kind string }

// Key is where an object lives. The namespace of a cluster-scoped object is empty.
type Key struct{ Namespace, Name string }

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Ref names one object.
type Ref struct {
	Kind Kind
	Key  Key
}

// Path is the way to a field, one key for each segment.
type Path = []string

// Operator is how a Requirement tests a label.
type Operator uint8

const (
	OneOf Operator = iota
	NoneOf
	Exists
	DoesNotExist
)

// Requirement is one term of a label selector.
type Requirement struct {
	Key      string
	Operator Operator
	Values   []string
}

// Consistency is where an answer comes from.
type Consistency uint8

const (
	Tracked Consistency = iota
	Untracked
	Live
	// IgnoringOwnWrites is no case of the WIT's enum, but a method of its query.
	IgnoringOwnWrites
)

// FieldTest asks for a value at a path.
type FieldTest struct {
	Path  Path
	Value string
}

// Query is one read, of a kind or of a reconciler's notes.
type Query struct {
	Kind        Kind
	NotesOf     string
	Namespace   string
	Namespaces  []string // nil: all
	Name        *string
	Selector    []Requirement
	Fields      []FieldTest
	Projection  []Path // nil: the whole object
	Consistency Consistency
	Account     *Key
}

// Cause is why a read has no answer.
type Cause uint8

const (
	Denied Cause = iota
	NoSuchKind
	Unavailable
	Invalid
)

// ReadError is a read with no answer. It never means that an object is absent.
type ReadError struct {
	Cause   Cause
	Message string
}

func (e *ReadError) Error() string { return e.Message }

// ServedKind is a kind in one version, as the server serves it.
type ServedKind struct {
	Kind         Kind
	Plural       string
	Namespaced   bool
	Subresources []string
}

// Host answers a module's questions. Answers are JSON, and Get gives nil for an absent object.
type Host interface {
	Get(Query) ([]byte, error)
	List(Query) ([]byte, error)
	CountValues(Query) ([]byte, error)
	HoldWatch(Query) error
	Discover(group, kind string) ([]ServedKind, error)
	HostNamespace() string
	TakeTurn()
}

// Operation is what a write does.
type Operation uint8

const (
	Apply Operation = iota
	MergePatch
	JSONPatch
	Create
	Delete
)

// Priority says which of a module's waiting writes go first.
type Priority uint8

const (
	Background Priority = iota
	Normal
	Urgent
)

// Write is one write of a plan. Its ID is its place there.
type Write struct {
	Target          Ref
	Operation       Operation
	Body            []byte
	Subresource     string
	FieldManager    string
	Force           bool
	Priority        Priority
	Account         *Key
	RequireUID      string
	After, AfterEnd []uint32
}

// Event is a Kubernetes Event about the subject.
type Event struct {
	Warning         bool
	Reason, Message string
	After           *uint32
}

// Note is what a subject tells the module's other reconcilers.
type Note struct {
	Body   []byte
	Labels map[string]string
}

// Sample is a subject's share of one series of a gauge.
type Sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Plan is the result of a reconcile.
type Plan struct {
	Writes    []*Write
	Events    []Event
	Note      *Note
	Gauges    []Sample
	RequeueAt time.Time // zero: never
}

// Verb is what a permission allows.
type Verb uint8

const (
	VerbRead Verb = iota
	VerbCreate
	VerbPatch
	VerbDelete
	VerbImpersonate
	VerbAdmit
	// VerbMutate is no case of the WIT's enum, but a method of its permission.
	VerbMutate
)

// Permission is something that a module needs. A nil list narrows nothing.
type Permission struct {
	APIGroups, Resources []string
	Verbs                []Verb
	Namespaces, Names    []string
	Selector             []Requirement
	Fields               []Path
	ThroughAccount       bool
}

// Reconciler is one loop. With no subject it is a singleton.
type Reconciler struct {
	Name     string
	Subject  *Kind
	Selector []Requirement
	Serial   bool
}

// Rule picks admission requests.
type Rule struct {
	APIGroup, Resource string
	Operations         []string
	TimeoutSeconds     uint8 // 0: the default
	FailOpen, Mutating bool
}

// Gauge declares a Prometheus gauge.
type Gauge struct {
	// Name has lower-case letters, digits and _. It is exported as kubewright_custom_NAME.
	Name string
	// Help is one line.
	Help string
	// Age makes its values times, in seconds since the Unix epoch, which are exported as the seconds since.
	Age bool
}

// Description is what a module says of itself.
type Description struct {
	Name, Version, Summary string
	SettingsSchema         []byte
	CRDs, Manifests        [][]byte
	Permissions            []Permission
	Reconcilers            []Reconciler
	Rules                  []Rule
	Gauges                 []Gauge
}

// FailedWrite is a write that the server refused or never answered.
type FailedWrite struct {
	Target      Ref
	Subresource string
	// Code is the HTTP status, or 0 if there was none.
	Code            int
	Reason, Message string
}

// Call is what every call is given.
type Call struct {
	Host     Host
	Now      time.Time
	Settings []byte
}

// Request is one run of one subject.
type Request struct {
	Reconciler   string
	Subject      Key
	FailedWrites []FailedWrite
}

// Denial refuses an admission request.
type Denial struct {
	// Code is the HTTP status that the client gets: 403, or 429 to make it retry.
	Code    uint16
	Message string
}

func (d *Denial) Error() string { return d.Message }

// Verdict is the answer to an admission request.
type Verdict struct {
	Denial   *Denial
	Warnings []string
	// The object is to change as After differs from Before. Both are nil if it stays.
	Before, After []byte
}

// Guest is a module.
type Guest interface {
	Describe(Call) (Description, error)
	Reconcile(Call, Request) (Plan, error)
	Review(call Call, request []byte, mutating bool) (Verdict, error)
}
