package main

func Example() {
	main()
	// Output:
	// 243.3
	// 1065.0
	// 1965.0
}
