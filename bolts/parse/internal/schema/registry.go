package schema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const (
	// doubtFor is how long the registry's word is taken that it has no such schema.
	doubtFor = 30 * time.Second
	// mostReferences bounds the schemas that one schema may draw on.
	mostReferences = 1000
)

// A fetched is what the registry said of an id.
type fetched struct {
	schema compiled
	err    error // why messages with this id are dead letters
	at     time.Time
}

var errNotFetched = errors.New("its schema has not been fetched from the registry")

func (s *Set) lookup(id uint32) fetched {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if found, known := s.byID[id]; known {
		return found
	}
	return fetched{err: errNotFetched}
}

// HasRegistry reports whether messages need Fetch.
func (s *Set) HasRegistry() bool { return s.registry != nil }

// Fetch gets the schemas of those messages whose ids are new. An error is one that waiting may cure: a schema that is
// missing or cannot be used makes Decode fail instead.
func (s *Set) Fetch(ctx context.Context, messages func(yield func([]byte) bool)) error {
	last := int64(-1)
	for message := range messages {
		if id, _, framed := frameID(message); framed && int64(id) != last {
			last = int64(id)
			if err := s.fetch(ctx, id); err != nil {
				return fmt.Errorf("fetching a schema from the registry: %w", err)
			}
		}
	}
	return nil
}

func (s *Set) isFresh(id uint32) bool {
	found := s.lookup(id)
	return found.err == nil || time.Since(found.at) < doubtFor
}

func (s *Set) fetch(ctx context.Context, id uint32) error {
	if s.isFresh(id) {
		return nil
	}
	s.fetching.Lock()
	defer s.fetching.Unlock()
	if s.isFresh(id) { // Another task has fetched it meanwhile.
		return nil
	}
	found := fetched{at: time.Now()}
	var references []source
	root, err := s.registry.SchemaByID(ctx, int(id))
	if err == nil {
		references, err = s.appendReferences(ctx, nil, root, 0)
	}
	// A 404 without the registry's own code comes from something else, as when the URL's path is wrong.
	switch refusal, refused := errors.AsType[*sr.ResponseError](err); {
	case refused && refusal.StatusCode == http.StatusNotFound && refusal.ErrorCode > 40400:
		found.err = fmt.Errorf("the registry has no schema %d, or lacks one that it refers to", id)
	case errors.Is(err, errTooManyReferences):
		found.err = err
	case err != nil:
		return err
	case root.Type != s.language:
		found.err = fmt.Errorf("its schema, %d, is one for %s", id, root.Type)
	default:
		if found.schema, err = s.compile(source{"registry.proto", root.Schema}, references); err != nil {
			found.err = fmt.Errorf("its schema, %d, cannot be used: %w", id, err)
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// Messages that are not framed at all have ids at random, which must not pile up.
	maps.DeleteFunc(s.byID, func(_ uint32, old fetched) bool { return old.err != nil && time.Since(old.at) > 10*doubtFor })
	s.byID[id] = found
	return nil
}

var errTooManyReferences = fmt.Errorf("its schema refers to more than %d others, or to itself", mostReferences)

// appendReferences appends the schemas that schema refers to, each after those that it refers to itself.
func (s *Set) appendReferences(ctx context.Context, sources []source, schema sr.Schema, depth int) ([]source, error) {
	for _, reference := range schema.References {
		if slices.ContainsFunc(sources, func(known source) bool { return known.name == reference.Name }) {
			continue
		}
		if depth == maxDepth || len(sources) >= mostReferences {
			return nil, errTooManyReferences
		}
		// Old messages still need a version that has since been deleted.
		found, err := s.registry.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err != nil {
			return nil, err
		}
		if sources, err = s.appendReferences(ctx, sources, found.Schema, depth+1); err != nil {
			return nil, err
		}
		sources = append(sources, source{reference.Name, found.Schema.Schema})
	}
	return sources, nil
}
