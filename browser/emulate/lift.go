package emulate

// Lift suspends or restores the throttles that cover the whole lease: the governor and the proxy's shape.
// It is for a lease that serves one run, whose untimed loads need not be slow. Offline stays in force.
func (e *Emulator) Lift(lifted bool) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.mu.Lock()
	e.lifted = lifted
	s := e.state
	e.shapeLink()
	e.mu.Unlock()
	return e.govern(s)
}
