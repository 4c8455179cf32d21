// Package images holds what the browser's container is made of.
package images

import _ "embed"

//go:generate go test -run TestSeccomp -update

// Seccomp is Docker's default profile (from moby/profiles, Apache License 2.0)
// plus the calls with which Chrome's sandbox makes its namespaces.
//
//go:embed seccomp.json
var Seccomp string
