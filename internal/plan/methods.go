package plan

import (
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/downspout-go/downspout/topology"
)

// Optional methods are found by their interfaces, so the compiler says nothing about one that is misspelt, has the
// wrong signature, or is on a kind of value that never gets it. These checks do.

// A kind is a part that a value plays, with the interfaces that the engine looks for on it.
type kind struct {
	name     string
	required reflect.Type
	optional []reflect.Type
}

var (
	closer = reflect.TypeFor[io.Closer]()

	spoutKind = kind{"a spout", reflect.TypeFor[topology.Spout](), []reflect.Type{
		reflect.TypeFor[topology.Checker](), reflect.TypeFor[topology.Listener](),
	}}
	boltKind = kind{"a bolt", reflect.TypeFor[topology.Bolt](), []reflect.Type{
		reflect.TypeFor[topology.Checker](), reflect.TypeFor[topology.Needer](), reflect.TypeFor[topology.Destined](),
	}}
	readerKind = kind{"a spout's Reader", reflect.TypeFor[topology.Reader](), []reflect.Type{
		closer, reflect.TypeFor[topology.Acker](), reflect.TypeFor[topology.Committer](), reflect.TypeFor[topology.Stopper](),
	}}
	tupleReaderKind = kind{"the reader of a BasicSpout", reflect.TypeFor[topology.TupleReader](), []reflect.Type{
		closer, reflect.TypeFor[topology.Acker](),
	}}
	executorKind = kind{"a bolt's Executor", reflect.TypeFor[topology.Executor](), []reflect.Type{
		closer, reflect.TypeFor[topology.Ticker](), reflect.TypeFor[topology.Watermarker](), reflect.TypeFor[topology.Finisher](),
	}}
	tupleExecutorKind = kind{"the executor of a Basic bolt", reflect.TypeFor[topology.TupleExecutor](), []reflect.Type{
		closer, reflect.TypeFor[topology.TupleTicker](), reflect.TypeFor[topology.TupleFinisher](),
	}}

	definitionKinds = []kind{spoutKind, boltKind}
	taskKinds       = []kind{readerKind, tupleReaderKind, executorKind, tupleExecutorKind}
)

// A wrapper stands between the engine and the value that an author wrote.
type wrapper interface{ Unwrap() any }

// CheckSpoutMethods looks for methods of a spout, and of what it opened, that will never be called. It returns an
// error for one that was clearly meant for the engine, and logs those that may only look like it.
func CheckSpoutMethods(spout topology.Spout, reader topology.Reader, log *slog.Logger) error {
	if err := spoutKind.check(spout, definitionKinds, log); err != nil {
		return err
	}
	if basic, wraps := reader.(wrapper); wraps {
		return tupleReaderKind.check(basic.Unwrap(), taskKinds, log)
	}
	return readerKind.check(reader, taskKinds, log)
}

// CheckBoltMethods is CheckSpoutMethods for a bolt.
func CheckBoltMethods(bolt topology.Bolt, executor topology.Executor, log *slog.Logger) error {
	if err := boltKind.check(bolt, definitionKinds, log); err != nil {
		return err
	}
	if basic, wraps := executor.(wrapper); wraps {
		return tupleExecutorKind.check(basic.Unwrap(), taskKinds, log)
	}
	return executorKind.check(executor, taskKinds, log)
}

func (k kind) check(value any, others []kind, log *slog.Logger) error {
	if value == nil {
		return fmt.Errorf("%s must not be nil", k.name)
	}
	given := reflect.TypeOf(value)
	declared := given
	if given.Kind() != reflect.Pointer {
		declared = reflect.PointerTo(given) // It has the methods of both.
	}
	for method := range declared.Methods() {
		problem, sure := k.problem(given, method, others)
		if problem == "" {
			continue
		}
		if sure && takesEngineTypes(method) {
			return fmt.Errorf("the method %s of %s will never be called: %s", method.Name, given, problem)
		}
		log.Warn("a method looks as if the engine should call it, and it never will", "method", method.Name, "type", given.String(), "why", problem)
	}
	return nil
}

// problem says why a method that resembles an optional one is not called. Sure is false if the resemblance is slight.
func (k kind) problem(given reflect.Type, method reflect.Method, others []kind) (problem string, sure bool) {
	if optional, wanted, found := k.find(method.Name); found {
		switch {
		case given.Implements(optional):
			return "", false
		case reflect.PointerTo(given).Implements(optional):
			return "its receiver is a pointer, so return a pointer", true
		case signature(method) == wanted.Type:
			return fmt.Sprintf("it needs the other methods of %s too", optional), true
		default:
			return fmt.Sprintf("on %s it must be %s", k.name, wanted.Type), true
		}
	}
	for _, other := range others {
		if _, wanted, found := other.find(method.Name); found && !given.Implements(other.required) {
			if takesEngineTypes(method) || signature(method) == wanted.Type {
				return fmt.Sprintf("%s gets it, and %s does not", other.name, k.name), true
			}
		}
	}
	return k.misspelling(given, method)
}

func (k kind) find(name string) (optional reflect.Type, method reflect.Method, found bool) {
	for _, optional := range k.optional {
		if method, found := optional.MethodByName(name); found {
			return optional, method, true
		}
	}
	return nil, reflect.Method{}, false
}

func (k kind) misspelling(given reflect.Type, method reflect.Method) (problem string, sure bool) {
	name := strings.ToLower(method.Name)
	for _, optional := range k.optional {
		for wanted := range optional.Methods() {
			if _, has := given.MethodByName(wanted.Name); has || signature(method) != wanted.Type {
				continue
			}
			wantedName := strings.ToLower(wanted.Name)
			isSlip := levenshtein.ComputeDistance(name, wantedName) <= 2
			if isSlip || strings.Contains(name, wantedName) {
				return fmt.Sprintf("did you mean %s?", wanted.Name), isSlip
			}
		}
	}
	return "", false
}

// signature returns a concrete method's type without its receiver.
func signature(method reflect.Method) reflect.Type {
	t := method.Type
	return reflect.FuncOf(slices.Collect(t.Ins())[1:], slices.Collect(t.Outs()), t.IsVariadic())
}

// takesEngineTypes reports whether a method has a parameter that only the engine would pass.
func takesEngineTypes(method reflect.Method) bool {
	return slices.ContainsFunc(slices.Collect(signature(method).Ins()), func(t reflect.Type) bool {
		if t.Kind() == reflect.Pointer || t.Kind() == reflect.Map {
			t = t.Elem()
		}
		return t.PkgPath() == reflect.TypeFor[topology.Task]().PkgPath()
	})
}
