// Command downspout moves access logs from Redis or Kafka into ClickHouse, exactly once.
package main

import (
	_ "time/tzdata" // The binary is static, and may run where there is no zone database.

	"github.com/downspout-go/downspout/service"
)

func main() { service.New().Main() }
