// Package observe records what a lease's pages do, from its start and within
// fixed bounds, and answers the observe call.
package observe
