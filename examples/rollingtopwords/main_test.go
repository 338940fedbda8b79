package main

func Example() {
	main()
	// Output:
	// 08:00:03 [drizzle:18 gutter:6]
	// 08:00:06 [drizzle:36 gutter:12]
	// 08:00:09 [drizzle:36 gutter:18]
	// 08:00:12 [storm:36 drizzle:18]
	// 08:00:15 [storm:36 gutter:12]
	// 08:00:18 [storm:18 gutter:6]
}
