package schema

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/downspout-go/downspout/internal/suggest"
)

// Protobuf returns the schemas of Protobuf messages. Either file or registry may be left out. Name is that of the
// file's message to read, or "" for its first.
func Protobuf(file, name string, registry *sr.Client) (*Set, error) {
	s := &Set{registry: registry, compile: compileRegistered, language: sr.TypeProtobuf, byID: map[uint32]fetched{}}
	if file == "" {
		return s, nil
	}
	path, err := filepath.Abs(file)
	if err == nil {
		_, err = os.Stat(path) // The compiler would name the last folder that it looked in.
	}
	if err != nil {
		return nil, err
	}
	// An import is relative to some folder above the file, and nothing says which.
	var folders []string
	for dir := filepath.Dir(path); !slices.Contains(folders, dir); dir = filepath.Dir(dir) {
		folders = append(folders, dir)
	}
	compiled, err := compileProtobuf(filepath.Base(path), &protocompile.SourceResolver{ImportPaths: folders})
	if err != nil {
		return nil, err
	}
	s.file = compiled
	return s, compiled.choose(name)
}

// confluentMeta stands in for the file that Confluent's serializers import without registering it.
const confluentMeta = `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
extend google.protobuf.FileOptions { Meta file_meta = 1088; }
extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`

func compileRegistered(root source, references []source) (compiled, error) {
	texts := map[string]string{"confluent/meta.proto": confluentMeta}
	for _, source := range append(references, root) {
		texts[source.name] = source.text
	}
	return compileProtobuf(root.name, &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(texts)})
}

// A protoFile is a compiled .proto file.
type protoFile struct {
	messages []*protoMessage // those at its top level
	chosen   *protoMessage   // the one that a message with no frame is
	byName   map[string]*protoMessage
}

type protoMessage struct {
	name     string
	fields   []protoField
	byNumber map[protowire.Number]int
	nested   []*protoMessage
	// wraps says that the message stands for the value of its one field, as google.protobuf.StringValue does.
	wraps bool
}

type protoField struct {
	name     string
	number   protowire.Number
	kind     protoreflect.Kind
	wire     protowire.Type
	repeated bool
	isMap    bool
	optional bool // it has no value if it is left out, where other fields have their zero
	message  *protoMessage
	symbols  protoreflect.EnumValueDescriptors
}

func compileProtobuf(name string, resolver protocompile.Resolver) (*protoFile, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	f := &protoFile{byName: map[string]*protoMessage{}}
	if f.messages = f.addAll(files[0].Messages()); len(f.messages) == 0 {
		return nil, errors.New("it defines no message")
	}
	f.chosen = f.messages[0]
	return f, nil
}

// choose picks the message of a name, with or without its package. No name will do if only one could be meant.
func (f *protoFile) choose(name string) error {
	var outermost []string
	for _, m := range f.messages {
		if !f.isPartOfAnother(m) {
			outermost = append(outermost, m.name)
		}
	}
	if name == "" && len(outermost) > 1 {
		return fmt.Errorf("it defines several messages; name one of %s in schema_message", strings.Join(outermost, ", "))
	}
	if name == "" && len(outermost) == 1 {
		name = outermost[0]
	}
	i := slices.IndexFunc(f.messages, func(m *protoMessage) bool { return strings.HasSuffix(m.name, "."+name) })
	switch {
	case f.byName[name] != nil:
		f.chosen = f.byName[name]
	case i >= 0:
		f.chosen = f.messages[i]
	case name != "":
		return fmt.Errorf("it has no message %q; %s", name, suggest.Hint(name, outermost))
	}
	return nil
}

func (f *protoFile) isPartOfAnother(part *protoMessage) bool {
	for _, m := range f.byName {
		if m != part && slices.ContainsFunc(m.fields, func(field protoField) bool { return field.message == part }) {
			return true
		}
	}
	return false
}

func (f *protoFile) addAll(descriptors protoreflect.MessageDescriptors) (messages []*protoMessage) {
	for i := range descriptors.Len() {
		messages = append(messages, f.add(descriptors.Get(i)))
	}
	return messages
}

func (f *protoFile) add(descriptor protoreflect.MessageDescriptor) *protoMessage {
	name := string(descriptor.FullName())
	if known := f.byName[name]; known != nil {
		return known
	}
	m := &protoMessage{name: name, byNumber: map[protowire.Number]int{}}
	m.wraps = strings.HasPrefix(name, "google.protobuf.") && (strings.HasSuffix(name, "Value") || strings.HasSuffix(name, ".Struct")) &&
		descriptor.Fields().Len() > 0
	f.byName[name] = m
	for i := range descriptor.Fields().Len() {
		d := descriptor.Fields().Get(i)
		field := protoField{
			name: string(d.Name()), number: d.Number(), kind: d.Kind(), wire: wireType(d.Kind()),
			repeated: d.IsList(), isMap: d.IsMap(), optional: d.HasPresence() && !descriptor.IsMapEntry(),
		}
		if d.Message() != nil {
			field.message = f.add(d.Message())
		}
		if d.Enum() != nil {
			field.symbols = d.Enum().Values()
		}
		m.byNumber[d.Number()] = i
		m.fields = append(m.fields, field)
	}
	m.nested = f.addAll(descriptor.Messages())
	return m
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
