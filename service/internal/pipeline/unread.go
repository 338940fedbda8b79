package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/topology"
)

// checkRead refuses a stream that nothing reads, unless the config says to discard it: its rows would be taken from
// their source and thrown away. A user's own bolt, or a shell bolt, may be an end in itself.
func (p *Pipeline) checkRead() error {
	for _, c := range p.Components {
		path := p.Paths[c.Name]
		streams := p.streamsToRead(c)
		discarded := p.Config.Decoded(path + ".discard")
		for _, stream := range discarded {
			if p.isStreamRead(c.Name, stream) {
				return p.Config.Locate(path+".discard", fmt.Errorf("something reads the stream %q; remove it here, or that input", stream))
			}
			if !slices.Contains(streams, stream) {
				return p.Config.Locate(path+".discard", fmt.Errorf("there is no stream %q to discard; %s", stream, suggest.Hint(stream, streams)))
			}
		}
		if (c.Role == "spout" || p.onlyEmits(c)) && !p.IsRead(c.Name) && len(discarded) == 0 {
			return p.Config.Locate(path, errors.New("nothing reads it, so its rows would be thrown away; name it in an input, or remove it"))
		}
		unread := slices.DeleteFunc(streams, func(stream string) bool { return p.isStreamRead(c.Name, stream) })
		for _, stream := range unread {
			if !slices.Contains(discarded, stream) {
				return p.Config.Locate(path, fmt.Errorf("nothing reads its stream %q, so those rows would be thrown away; "+
					"name it in an input, or add the line discard: [%s]", stream, strings.Join(unread, ", ")))
			}
		}
	}
	return nil
}

func (p *Pipeline) onlyEmits(c admin.Component) bool {
	return c.Role == "bolt" && p.Registry.OnlyEmit[c.Type]
}

// streamsToRead returns the streams that the config gives a component, and its main one. A bolt's own side streams,
// such as late, are left out: the bolt says what becomes of those.
func (p *Pipeline) streamsToRead(c admin.Component) (streams []string) {
	path := p.Paths[c.Name]
	streams = p.Config.Decoded(path + ".streams.name") // One item may be written without its dash.
	for i := 0; len(p.Config.Decoded(fmt.Sprintf("%s.streams.%d", path, i))) > 0; i++ {
		streams = append(streams, p.Config.Decoded(fmt.Sprintf("%s.streams.%d.name", path, i))...)
	}
	// A route has its own option for the rows that take none of its streams.
	hasMain := len(streams) == 0 || len(p.Config.Decoded(path+".emits")) > 0
	if hasMain && (c.Role == "spout" || p.onlyEmits(c)) {
		streams = append(streams, topology.Default)
	}
	return streams
}

// IsRead reports whether any component has the named one as an input.
func (p *Pipeline) IsRead(name string) bool {
	return p.anyInput(func(input admin.Input) bool { return input.From == name })
}

func (p *Pipeline) isStreamRead(name, stream string) bool {
	return p.anyInput(func(input admin.Input) bool { return input.From == name && input.Stream == stream })
}

func (p *Pipeline) anyInput(is func(admin.Input) bool) bool {
	return slices.ContainsFunc(p.Components, func(c admin.Component) bool { return slices.ContainsFunc(c.Inputs, is) })
}
