package main

func Example() {
	main()
	// Output:
	// down 500
	// downspout 500
	// feeds 1000
	// gutter 1000
	// rain 500
	// roof 1000
	// runs 500
	// the 3000
}

func Example_python() {
	run(true)
	// Output:
	// down 500
	// downspout 500
	// feeds 1000
	// gutter 1000
	// rain 500
	// roof 1000
	// runs 500
	// the 3000
}
