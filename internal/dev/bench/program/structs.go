package main

import (
	"net/netip"
	"time"

	"github.com/downspout-go/downspout/topology"
)

type request struct {
	ID                    uint64
	Time                  time.Time
	RemoteAddr            netip.Addr
	UserID                string
	Method, URI, Protocol string
	Status, Bytes         uint64
	Referer, UserAgent    string
	RequestTime           float64
}

func structCopier() topology.Bolt {
	return topology.Process(func(in request, emit func(request)) error {
		emit(in)
		return nil
	})
}
