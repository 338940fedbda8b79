// Package short copies short texts that are laid end to end. Copying a fixed size, which is too much, is quicker than a
// call that branches on the length. The next text overwrites the excess.
package short

// Size is how many bytes Copy copies.
const Size = 64

// Copy copies in pieces, since the compiler calls memmove for a larger array that may overlap its target.
func Copy(dst, src *[Size]byte) {
	type piece = [16]byte
	*(*piece)(dst[:]) = piece(src[:])
	*(*piece)(dst[16:]) = piece(src[16:])
	*(*piece)(dst[32:]) = piece(src[32:])
	*(*piece)(dst[48:]) = piece(src[48:])
}
