package main

import (
	"context"
	"fmt"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

func Example() {
	main()
	// Output:
	// reach of foo.com/blog/1 is 16
	// reach of engineering.twitter.com/blog/5 is 14
	// reach of tech.backtype.com/blog/123 is 7
	// reach of notaurl.com is 0
}

func Example_miniredis() {
	if err := run("miniredis"); err != nil {
		fmt.Println(err)
	}
	// Output:
	// reach of foo.com/blog/1 is 16
	// reach of engineering.twitter.com/blog/5 is 14
	// reach of tech.backtype.com/blog/123 is 7
	// reach of notaurl.com is 0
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
	// reach of foo.com/blog/1 is 16
	// reach of engineering.twitter.com/blog/5 is 14
	// reach of tech.backtype.com/blog/123 is 7
	// reach of notaurl.com is 0
}
