package topology

// A Destined is a sink that can say where it writes. That tells copies of one pipeline from strangers: see
// [Task.Identity].
type Destined interface {
	// Destination returns the same text for every config that writes to the same place, and no secret.
	// It does not connect to anything, and returns "" if it cannot say.
	Destination() string
}
