package service

import (
	"errors"

	"github.com/downspout-go/downspout/internal/cluster"
	"github.com/downspout-go/downspout/topology"
)

// group returns where the pipeline's processes meet.
func (p *pipeline) group() (cluster.Group, error) {
	if k, _ := p.kafka(); k != nil {
		return k, nil
	}
	if lease, path := p.redisGroup(); path != "" {
		lease.Locate = func(err error) error { return p.config.Locate(path, err) }
		return lease, nil
	}
	return nil, p.config.Locate("state", errors.New("is shared, which needs a Kafka or Redis spout, or the top-level key kafka, for the copies to meet in"))
}

// exchange returns the way between a pipeline's workers: see engine.Worker.
func (p *pipeline) exchange() (topology.Spout, topology.Courier, error) {
	if k, _ := p.kafka(); k != nil {
		x, err := k.Exchange(p.Name, p.Workers)
		return x, x, p.locateInKafka(err)
	}
	return nil, nil, p.config.Locate("workers", errors.New("a grouping crosses workers, which needs a Kafka spout or the top-level key kafka"))
}
