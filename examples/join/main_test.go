package main

func Example() {
	main()
	// Unordered output:
	// male 20
	// female 21
	// male 22
	// female 23
	// male 24
	// female 25
	// male 26
	// female 27
	// male 28
	// female 29
}
