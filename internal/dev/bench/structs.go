package bench

import "github.com/downspout-go/downspout/internal/dev/workload"

// structCase is go-per-tuple with a bolt over structs. It should cost at most 1.2 times as much.
var structCase = Case{Name: "go-structs", Source: kafka(4), Shape: workload.Text, Program: []string{"-structs"}}
