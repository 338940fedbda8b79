//go:build !amd64

package format

var cutAll, indexSpecial = cutEach, indexSpecialEach
