package main

import (
	"context"
	"fmt"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

func Example() {
	main()
	// Output:
	// 192.0.2.1 /checkout 303
	// 192.0.2.2 /missing 404
}

func Example_redis() {
	server, err := devserver.StartRedis(context.Background())
	if err == nil {
		defer server.Close()
		err = run("redis://" + server.Addr)
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// 192.0.2.1 /checkout 303
	// 192.0.2.2 /missing 404
}
